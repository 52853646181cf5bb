"""A pull request: `doit diff against=<revision>`, its grouped text, and `reuse=`."""

import json
import os
import shutil
import signal
import sysconfig
import venv

import pytest

from repo import Repo, finish, wait_for
from support import LOCK, MANIFEST, identities, needs, rows, task, template, tree, write

SETTINGS = f"shared=[Shared('shared')], {LOCK}, sync_digests=True"
HOOK = '#!/bin/sh\ntouch "$REPO/src/a-hook-ran"'


def commit(repo):
    write(repo.path, {".gitignore": "out*\n.out*\n.doit*\n__pycache__\n"})
    repo.git("init", "-b", "main")
    repo.git("add", ".")
    repo.git("commit", "-m", "All")


def effects(repo, *args, **options):
    found = repo.ok("diff", "format=json", *args, **options).dataset["diff"]
    return {one["task"]: one["effect"] for one in found}


@pytest.fixture
def main(repo):
    repo.declare(SETTINGS)
    write(repo.path, {"shared/environment/canary": "old"})
    repo.add({id: task(name=f"org/{id}") for id in ("a", "b1", "b2", "c")})
    repo.add({"dataset.toml": MANIFEST})
    repo.ok("release")
    commit(repo)
    return repo


def test_only_what_the_pull_request_changes_is_shown(main):
    write(main.path, {"shared/environment/canary": "new", ".gitattributes": "src/c export-ignore"})
    commit(main)
    assert effects(main, "against=main") == {}
    main.add({"a/README.md": "", "new": task(name="org/new")})
    main.git("add", "src/a")
    shutil.rmtree(main.src / "b1")
    hooks = dict.fromkeys(["post-checkout", "post-index-change", "reference-transaction"], HOOK)
    for hook in write(main.path / ".git/hooks", hooks).iterdir():
        hook.chmod(0o755)

    def state():
        return tree(main.path / ".git"), identities(main.src), identities(main.out)

    before = state()
    result = main.ok("diff", "against=main")
    assert result.err == ""
    assert result.out.splitlines()[-5:-1] == [
        "  2.0.0: 1 reuse, 1 added, 1 removed",
        "  reuse   a 2.0.0: README.md",
        "  added   new 1.0.0",
        "  removed b1 2.0.0",
    ]
    assert state() == before
    assert effects(main, "against=main", f"source={main.src}") == {
        "a": "reuse",
        "new": "added",
        "b1": "removed",
    }


def test_the_revisions_own_dodo_builds_it_and_plays_no_trial(repo):
    generator = """import doit, pathlib, words
def make():
    pathlib.Path("src/t/tasks.jsonl").write_text(words.ROWS.replace("?", doit.get_var("id")))
task_make = lambda: dict(actions=[make])
"""
    settings = "after=['make'], trials=Trials('absent:Environment')"
    repo.declare(f"{settings}, shared=[Shared('shared')]", generator)
    write(repo.path, {"words.py": f"ROWS = {rows('r1', '?')!r}", "shared/README.md": ""})
    repo.add({"t": template({"tasks.jsonl": ""}), "broken": task({"task.toml": "["})})
    commit(repo)
    repo.declare(settings, generator)
    write(repo.path, {"words.py": f"ROWS = {rows('?', 'r333')!r}"})
    repo.add({"broken": task()})
    assert effects(repo, "against=HEAD", "id=x") == {
        "broken": "rerun",
        "r1": "removed",
        "r333": "added",
        "x": "reuse",
    }


def test_what_a_revision_lacks_is_all_added(repo):
    repo.add({"a": task()})
    (repo.path / "dodo.py").unlink()
    commit(repo)
    write(repo.path, {"dodo.py": f"task_own = lambda: dict(actions=['touch {repo.path}-ran'])"})
    commit(repo)
    repo.dodo("task_publish = harbor_rules(Dataset('src', 'out', 'other'))")
    commit(repo)
    repo.dodo("task_publish = harbor_rules(Dataset('absent', 'out', 'src'))")
    commit(repo)
    repo.declare()
    for back in range(4):
        assert effects(repo, f"against=main~{back}") == {"a": "added"}, back
    assert not os.path.exists(f"{repo.path}-ran")


def test_two_datasets_of_a_dodo_in_a_subfolder(repo):
    inner = Repo(repo.path / "evals [1]")
    (repo.path / "dodo.py").unlink()
    inner.dodo(
        "task_publish = harbor_rules(Dataset('src', 'out'), Dataset('../far', 'out2', '[x]'))"
    )
    write(repo.path, {"far/b": task(), "evals [1]/src/a": task()})
    commit(repo)
    write(repo.path, {"far/b/instruction.md": "New."})
    result = repo.ok("-f", inner.path / "dodo.py", "diff", "against=main", "format=json")
    found = json.loads(result.out)["datasets"]
    assert [[one["effect"] for one in dataset["diff"]] for dataset in found] == [[], ["rerun"]]


def test_a_revision_that_cannot_be_had(main):
    assert main.fails("diff", "against=typo").codes == ["no-tasks"]
    main.dodo("import not_installed")
    commit(main)
    main.declare(SETTINGS)
    commit(main)
    result = main.fails("diff", "against=main~1")
    assert result.codes == ["bad-revision"]
    assert "not_installed" in result.err

    shallow = main.path.parent / "shallow"
    main.git("branch", "base", "main~2")
    main.git("clone", "--depth=1", f"file://{main.path}", shallow)
    result = main.fails("diff", "against=origin/base", cwd=shallow)
    assert result.codes == ["bad-revision"]
    main.run("sh", "-c", result.err.split("run `")[1].split("`")[0], cwd=shallow)
    assert effects(main, "against=origin/base", cwd=shallow) == {}


def test_a_submodule_is_never_taken_for_absent(main):
    other = Repo(main.path.parent / "other")
    write(other.path, {"d": task(name="org/d")})
    (other.path / "dodo.py").unlink()
    commit(other)
    main.git("-c", "protocol.file.allow=always", "submodule", "add", other.path, "src/more")
    commit(main)
    assert effects(main, "against=main") == {}
    main.add({"more/d/README.md": ""})
    assert effects(main, "against=main") == {"d": "reuse"}
    assert not list(main.path.glob(".git/**/worktrees"))


def test_a_revision_that_updates_its_submodules_leaves_ours_alone(repo):
    other = Repo(repo.path.parent / "other")
    commit(other)
    update = "git -c protocol.file.allow=always submodule update --init"
    repo.declare("after=['fetch']", f"task_fetch = lambda: dict(actions=[{update!r}])")
    repo.add({"a": task(name="org/a")})
    commit(repo)
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", other.path, "vendor")
    commit(repo)
    settings = (repo.path / ".git/modules/vendor/config").read_text()
    assert effects(repo, "against=main") == {}
    assert (repo.path / ".git/modules/vendor/config").read_text() == settings


@pytest.mark.exhaustive
def test_the_next_run_removes_a_killed_runs_checkout_and_no_other(repo, tmp_path):
    wait = "[ -d .git ] || { touch $MARK; while [ -e $MARK.hold ]; do sleep 0.05; done; }"
    repo.declare("after=['make']", f"task_make = lambda: dict(actions=[{wait!r}])")
    repo.add({"a": task(name="org/a")})
    commit(repo)
    repo.git("worktree", "add", tmp_path / "unmounted")
    shutil.rmtree(tmp_path / "unmounted")
    repo.env |= {"TMPDIR": str(write(tmp_path / "tmp", {"mark.hold": ""}))}
    mark, linked = tmp_path / "tmp/mark", repo.path.parent / "linked"
    repo.git("worktree", "add", linked)

    def checkouts():
        registered = repo.git("worktree", "list").count("doit-harbor-revision-")
        return registered, len(list(tmp_path.glob("tmp/doit-harbor-revision-*")))

    held = repo.start("diff", "against=main", env={"MARK": str(mark)})
    wait_for(mark.exists)
    repo.ok("diff", "against=main", cwd=linked, env={"MARK": f"{mark}2"})
    assert checkouts() == (1, 1)
    os.kill(held.pid, signal.SIGKILL)
    finish(held)
    wait_for(lambda: not repo.processes())
    repo.ok("diff", "against=main", env={"MARK": f"{mark}2"})
    assert checkouts() == (0, 0)
    assert "unmounted" in repo.git("worktree", "list")


def test_a_blobless_clone_fetches_the_revisions_files_at_once(main, tmp_path):
    main.add({f"{id}/instruction.md": f"Old {id}." for id in ("a", "b1", "c")})
    commit(main)
    main.add({f"{id}/instruction.md": "New." for id in ("a", "b1", "c")})
    commit(main)
    main.git("config", "uploadpack.allowFilter", "true")
    main.git("clone", "--filter=blob:none", f"file://{main.path}", clone := tmp_path / "clone")
    found = effects(main, "against=HEAD~1", cwd=clone, env={"GIT_TRACE": str(tmp_path / "trace")})
    assert found == dict.fromkeys(["a", "b1", "c"], "rerun")
    assert (tmp_path / "trace").read_text().count("built-in: git fetch") == 1


@needs("git-lfs")
@pytest.mark.exhaustive
def test_the_error_for_missing_lfs_objects_says_how_to_get_them(main, tmp_path):
    main.env["HOME"] = str(tmp_path)
    main.git("lfs", "install")
    main.git("lfs", "track", "*.bin")
    for text in ("old", "new"):
        main.add({"a/environment/data.bin": text})
        commit(main)
    main.git("clone", f"file://{main.path}", clone := tmp_path / "clone")
    main.git("-C", clone, "remote", "set-url", "origin", f"file://{tmp_path}/absent")
    said = main.fails("diff", "against=HEAD~1", cwd=clone).err
    main.git("-C", clone, "remote", "set-url", "origin", f"file://{main.path}")
    advice = said.split("run `")[1].split("`")[0]
    assert advice.startswith("git lfs fetch")
    main.run("sh", "-c", advice, cwd=clone)
    main.git("-C", clone, "remote", "set-url", "origin", f"file://{tmp_path}/absent")
    assert effects(main, "against=HEAD~1", cwd=clone) == {"a": "rerun"}


def test_one_cause_is_one_short_line_that_names_the_file_if_the_output_shows_it(main):
    main.add({f"d{number}": task(name=f"org/d{number}") for number in range(3)})
    commit(main)
    main.ok("release")
    write(main.path, {"shared/environment/canary": "new"})
    main.add({"c/README.md": ""})
    lines = """  rerun   environment/%s in 6 tasks (a, b1, b2, d0, d1, ...) 1.0.0 -> 2.0.0
  rerun   c 1.0.0 -> 2.0.0: README.md, environment/%s\n"""
    assert lines % ("canary", "canary") in main.ok("diff").out
    assert "- `d2` `1.0.0` -> `2.0.0`: `environment/`" in main.ok("diff", "format=markdown").out
    main.ok("publish")
    write(main.path, {"shared/environment/Dockerfile.other": ""})
    assert lines % ("", "") in main.ok("diff").out
    commit(main)
    main.ok("release")
    write(main.path, {"shared/environment/canary": "newer"})
    assert "environment/canary in 7 tasks" in main.ok("release").out


def test_the_author_declares_a_reuse(main):
    write(main.path, {"shared/environment/canary": "new"})
    main.add({"b2/task.toml": "[task]\nname = 'org/renamed'", "b3": task(name="org/b3")})
    declared = {"a": "reuse", "b1": "reuse", "b2": "rerun", "b3": "added", "c": "rerun"}
    assert effects(main, "reuse=a,b*") == effects(main, "reuse=a,b*", "against=main") == declared
    assert effects(main) == declared | {"a": "rerun", "b1": "rerun"}
    assert main.fails("release", "reuse=a,typo").codes == ["no-tasks"]
    assert main.fails("publish", "reuse=a").codes == ["bad-variable"]

    main.git("add", "src", "shared")
    notes = main.ok("release", "reuse=a,b*", "format=markdown").out
    assert "- `b1` `1.0.0` -> `1.0.1`: `environment/` (the author declared it a reuse)" in notes
    assert '"1.0.1"' in (main.out / "a/task.toml").read_text()
    assert not main.ok("format=json").dataset["published"]
    clone = main.clone("shared", "harbor.lock", state=False)
    clone.ok()
    assert tree(clone.out) == tree(main.out)
    assert effects(clone) == effects(clone, "reuse=a") == {}


ADAPTER = """import pathlib
def make():
    text = (pathlib.Path(__file__).parent / "text.md").read_text()
    pathlib.Path("src/a/instruction.md").write_text(text)
"""
IMPORT_HOOK = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "adapter":
            return importlib.util.spec_from_file_location(name, %r)
sys.meta_path.append(Finder)
"""


def with_editable_adapter(repo, install, action):
    """`pip install -e` writes a .pth file with one of these into an environment in the repo."""
    module = repo.path / "lib/adapter/__init__.py"
    write(repo.path, {"lib/adapter": {"__init__.py": ADAPTER, "text.md": "Old."}})
    repo.add({"a": task(name="org/a")})
    make = "import adapter; adapter.make()"
    generator = (
        f"import adapter, sys\nMAKE = {make!r}\ntask_make = lambda: dict(actions=[{action}])"
    )
    repo.declare("after=['make']", generator)
    commit(repo)

    venv.create(repo.path / ".venv")
    [packages] = repo.path.glob(".venv/lib/*/site-packages")
    ours = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    editable = str(repo.path / "lib") if install == "a path" else "import hook"
    write(packages, {"all.pth": ours + editable, "hook.py": IMPORT_HOOK % str(module)})
    repo.python = str(repo.path / ".venv/bin/python")
    script = write(repo.path / ".venv/bin", {"adapt": f"#!{repo.python}\n{make}"}) / "adapt"
    script.chmod(0o755)
    repo.env["PATH"] = f"{script.parent}:{repo.env['PATH']}"
    write(repo.path, {"lib/adapter/text.md": "New."})


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "install, action",
    [
        ("a path", "adapter.make"),
        ("an import hook", "adapter.make"),
        ("a path", "f'PYTHONPATH=.:$PYTHONPATH $VIRTUAL_ENV/bin/python -c \"{MAKE}\"'"),
        ("a path", "f'PYTHONPATH=. python3 -c \"{MAKE}\"'"),
        ("an import hook", "f'env -i PYTHONPATH=. {sys.executable} -c \"{MAKE}\"'"),
        ("an import hook", "'PYTHONPATH=. adapt'"),
    ],
)
def test_an_editable_install_is_taken_from_the_revision(repo, install, action):
    with_editable_adapter(repo, install, action)
    env = {"VIRTUAL_ENV": str(repo.path / ".venv")}
    assert effects(repo, "against=main", env=env) == {"a": "rerun"}


@pytest.mark.exhaustive
def test_a_python_that_still_imports_from_the_work_tree_is_refused(repo):
    action = "f'PYTHONPATH=. {sys.prefix}/bin/python -c \"{MAKE}\"'"
    with_editable_adapter(repo, "an import hook", action)
    said = repo.fails("diff", "against=main", env={"PYTHONDONTWRITEBYTECODE": "1"}).err
    assert "imports this package from the work tree\n  --> lib/adapter\n" in said


COPY = "cp %s/text.md src/a/instruction.md"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "source, command, script, place",
    [
        ("'src'", COPY % "$REPO", "", None),
        ("'src'", COPY % "$(git rev-parse --show-toplevel)", "", None),
        ("'src'", "PATH=$PATH:ci make.sh", "# It was {top}.\n" + COPY % ".", None),
        ("'src'", "ours && make.sh", COPY % "$(dirname $0)/..", None),
        ("'{top}/src'", "true", "", "dodo.py:5"),
        ("Path.home() / 'repo/src'", "true", "", "src\n"),
        ("'src'", "rm -r {top}/src/a/tests/old", "", "dodo.py:4"),
        ("'src'", "make.sh", COPY % "{top}", "ci/make.sh:2"),
        ("'src'", "make.sh", COPY % "~/repo", "ci/make.sh:2"),
    ],
)
def test_a_revision_never_uses_the_work_tree(repo, source, command, script, place):
    """As under direnv, $PATH has a folder that git tracks, and one that it does not."""
    dodo = f"""from pathlib import Path

task_make = lambda: dict(actions=[{command!r}])
task_publish = harbor_rules(Dataset({source}, 'out', after=['make']))"""
    repo.dodo(dodo.format(top=repo.path))
    write(repo.path, {"ci/make.sh": f"#!/bin/sh\n{script.format(top=repo.path)}", "text.md": "Old"})
    write(repo.path, {"out-tools/ours": "#!/bin/sh"})
    for program in ("ci/make.sh", "out-tools/ours"):
        (repo.path / program).chmod(0o755)
    repo.add({"a": task({"solution/solve.sh": f"cd {repo.path}"}, name="org/a")})
    commit(repo)
    repo.declare("after=['make']", "task_make = lambda: dict(actions=None)")
    repo.add({"a/instruction.md": "New", "a/tests/old/mine": "", "../text.md": "New"})
    path = f"{repo.path}/ci:{repo.path}/out-tools:{repo.env['PATH']}"
    repo.env |= {"HOME": str(repo.path.parent), "PATH": path}
    before = tree(repo.src)
    if place:
        said = repo.fails("diff", "against=main").err
        assert "compared with itself" in said and f"--> {place}" in said
    else:
        [found] = repo.ok("diff", "against=main", "format=json").dataset["diff"]
        assert "instruction.md" in found["changed"]
    assert tree(repo.src) == before


def test_a_change_to_the_datasets_own_files_is_not_no_change(repo):
    repo.declare("sync_digests=True, extra_files=['metric.py']")
    repo.add({"a": task(name="org/a"), "dataset.toml": MANIFEST, "metric.py": "MEAN = True"})
    commit(repo)
    repo.add({"a/README.md": ""})
    assert "own files" not in repo.ok("diff", "against=main").out
    (repo.src / "a/README.md").unlink()
    repo.add({"dataset.toml": f"{MANIFEST}keywords = ['new']", "metric.py": "MEAN = False"})
    said = repo.ok("diff", "against=main").out
    assert "  no task changed\n  the dataset's own files differ: dataset.toml, metric.py\n" in said
    assert "`metric.py`" in repo.ok("diff", "against=main", "format=markdown").out
    assert "metric.py" in repo.ok("diff", "against=main", "format=json").dataset["notes"][0]


def test_a_branch_is_not_charged_with_mains_later_changes(main):
    base = main.git("rev-parse", "HEAD")[:12]
    main.add({"c/instruction.md": "New on main."})
    commit(main)
    main.git("checkout", "-b", "work", base)
    main.add({"a/README.md": ""})
    main.git("add", "src")
    main.git("commit", "-m", "Work")
    report = main.ok("diff", "against=main", "format=json").dataset
    assert [one["task"] for one in report["diff"]] == ["a"]
    assert report["against"].startswith(base)
    for form in ("text", "markdown"):
        said = main.ok("diff", "against=main", f"format={form}").out
        assert f"{base} (the merge base with main)" in said
    main.git("merge", "--no-commit", "main")
    assert effects(main, "against=main") == {"a": "reuse"}


def test_a_hook_of_a_linked_worktree_with_dodo_in_a_subfolder(repo):
    inner = Repo(repo.path / "evals")
    (repo.path / "dodo.py").unlink()
    inner.add({"a": task(name="org/a"), "b": task(name="org/b")})
    commit(repo)
    linked, report = repo.path.parent / "linked", repo.path.parent / "report"
    repo.git("worktree", "add", linked)
    hook = f"#!/bin/sh\ncd evals && {repo.python} -m doit diff against=main format=json >{report}"
    write(repo.path, {".git/hooks/pre-commit": hook})
    (repo.path / ".git/hooks/pre-commit").chmod(0o755)
    write(linked, {"evals/src/a/instruction.md": "New."})
    repo.git("-C", linked, "commit", "-am", "Edit")
    [dataset] = json.loads(report.read_text())["datasets"]
    assert [(one["task"], one["effect"]) for one in dataset["diff"]] == [("a", "rerun")]


def test_gits_refusal_of_a_repository_is_shown_in_its_words(main):
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": "/dev/null"}
    said = main.fails("diff", "against=main", env=env).err
    assert "safe.directory" in said
    assert "git revision" not in said
    assert 'silence={"git-failed": ["*"]}' in said


def test_a_revision_with_a_fixture_or_a_denied_problem_can_be_compared(main):
    main.add({"a/tests/.env": "fixture", "c/solution/solve.sh": "true\r\n"})
    commit(main)
    main.add({"c/solution/solve.sh": "true\n"})
    assert effects(main, "against=main") == {"c": "reuse"}
