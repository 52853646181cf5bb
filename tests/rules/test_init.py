"""`doit harbor-init`: what it finds, what it writes, and what `--share` moves."""

import copy
import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import (
    FOLDER,
    MANIFEST,
    PROJECT,
    TEST_SH,
    VERIFIER,
    digests,
    files,
    names,
    needs_bwrap,
    task,
    template,
    tree,
    write,
)

DOCKERFILE, COMPOSE = "environment/Dockerfile", "environment/docker-compose.yaml"


@pytest.fixture
def repo(repo):
    (repo.path / "dodo.py").unlink()
    repo.env |= {"HOME": str(repo.path.parent), "XDG_CONFIG_HOME": str(repo.path.parent)}
    return repo


def tasks(ids="abc", more=()):
    """Alike in their Dockerfile, test.sh, task.toml and `more`."""
    return {id: task({"instruction.md": f"Do {id}.\n", **dict(more)}) for id in ids}


def commit(repo, content=()):
    write(repo.path, dict(content))
    repo.git("init")
    repo.git("add", "--all", "--force")
    repo.git("commit", "-m", "All")


def published(repo, dist="dist"):
    """The ids in each output."""
    datasets = json.loads(repo.ok("-n", "0", "publish", "format=json").out)["datasets"]
    found = {path.name: names(path) for path in (repo.path / dist).glob("[!.]*")}
    assert len(found) == len(datasets)
    return found


def dodo_of(repo):
    return (repo.path / "dodo.py").read_text()


def refusal(repo, *args, **options):
    before = tree(repo.path)
    result = repo.doit("harbor-init", *args, **options)
    assert (result.status, result.out) == (1, ""), result
    assert tree(repo.path) == before
    return result.err


def share(repo, layer="shared"):
    """Share, and see that a build from nothing is as it was. Returns the report and the layer."""
    repo.ok("harbor-init")
    _, before = repo.from_nothing()
    said = repo.ok("harbor-init", "--share").out
    assert before and repo.from_nothing()[1] == before
    return said, files(repo.path / layer) if (repo.path / layer).exists() else set()


def test_help_shows_it_and_no_other_command_imports_it(repo):
    shown = "import sys, doit.doit_cmd as d; d.DoitMain().run(sys.argv[1:]); print(*sys.modules)"
    said = repo.fork(shown, "--help").out
    assert "harbor-init" in said and "harbor_publisher.adopt" not in said
    repo.declare()
    said = repo.fork(shown, "list").out
    assert "publish" in said and "engine.init" not in said


def test_an_empty_folder_gets_a_task_that_is_one_step_from_a_release(repo):
    assert repo.ok("harbor-init").out.endswith("\nnext: doit trial\n")
    repo.ok("publish", "strict=1")
    assert names(repo.path / "dist/harbor") == ["hello"]
    assert os.access(repo.path / "dist/harbor/hello/tests/test.sh", os.X_OK)
    before = tree(repo.path)
    repo.ok("harbor-init")
    assert tree(repo.path) == before
    settings = 'lock="harbor.lock", trials=Trials(on="request")'
    repo.dodo(dodo_of(repo).replace('harbor")', f'harbor", {settings})'))
    repo.ok("release", "strict=1")
    assert "my-org/hello" in (repo.path / "harbor.lock").read_text()


@pytest.mark.exhaustive
@needs_bwrap
def test_the_first_task_passes_its_trials(repo):
    repo.ok("harbor-init")
    dodo = repo.path / "dodo.py"
    text = dodo.read_text().replace("Dataset, ", "Dataset, Trials, ")
    trials = 'trials=Trials("bwrap_env:BwrapEnvironment")'
    dodo.write_text(text.replace('harbor")', f'harbor", {trials})'))
    said = repo.ok("publish", "strict=1", env={"PYTHONPATH": str(PROJECT / "tests/helpers")})
    assert "trials: 1 passed" in said.out


AB = tasks("ab")
LAYOUTS = {
    "in the root": (AB, {"harbor": ["a", "b"]}),
    "in groups": ({"x": tasks("a"), "y": tasks("b")}, {"harbor": ["a", "b"]}),
    "beside a skeleton": ({"tasks/x": AB, "docs/skeleton": task()}, {"harbor": ["a", "b"]}),
    "one task": (task(), {"harbor": ["repo"]}),
    "one template": (template(), {"harbor": ["r1", "r2"]}),
    "a template with a manifest": (
        {"set": template({"dataset.toml": MANIFEST})},
        {"harbor": ["dataset.toml", "r1", "r2"]},
    ),
    "below a manifest": (
        {"dataset.toml": MANIFEST, "tasks": AB},
        {"harbor": ["a", "b", "dataset.toml"]},
    ),
    "a monorepo": (
        {"datasets": {"x": AB, "y": tasks("c"), "empty": FOLDER}, "more": tasks("de")},
        {"x": ["a", "b"], "y": ["c"], "more": ["d", "e"]},
    ),
    "ids that repeat": ({"x": AB, "y": AB}, {"x": ["a", "b"], "y": ["a", "b"]}),
    "fixtures beside tasks/": (
        {"tasks": AB, "ci/fixtures": tasks("cd"), "ci/tasks": tasks("e"), "datasets/x": tasks("f")},
        {"harbor": ["a", "b"]},
    ),
    "fixtures beside a tasks/ further down": (
        {"x/tasks": AB, "datasets/y": tasks("e"), "ci/fixtures": tasks("cd")},
        {"tasks": ["a", "b"], "y": ["e"]},
    ),
    "fixtures beside a manifest's folder": (
        {"set": AB | {"dataset.toml": MANIFEST}, "ci/fixtures": tasks("cd")},
        {"harbor": ["a", "b", "dataset.toml"]},
    ),
    "fixtures beside tasks/, below a manifest": (
        {"dataset.toml": MANIFEST, "tasks": AB, "ci/fixtures": tasks("ad"), "[skeleton]": task()},
        {"harbor": ["a", "b", "dataset.toml"]},
    ),
    "fixtures beside what a manifest lists": (
        {
            "dataset.toml": f'{MANIFEST}[[tasks]]\nname = "org/a"\n',
            "a": task(name="org/a"),
            "new": task(),
            "ci/fixtures": tasks("cd"),
        },
        {"harbor": ["a", "dataset.toml", "new"]},
    ),
    "fixtures beside a tasks/ that is still empty": (
        {"tasks/.gitkeep": "", "tasks/README.md": "", "ci/fixtures": tasks("cd")},
        {"harbor": ["README.md", "hello"]},
    ),
    "a manifest's folder beside an empty tasks/": (
        {"tasks": FOLDER, "set": AB | {"dataset.toml": MANIFEST}},
        {"harbor": ["a", "b", "dataset.toml"]},
    ),
    "a tasks/ that holds code": ({"tasks/deploy.py": "", "x": AB}, {"harbor": ["a", "b"]}),
    "names that repeat": (
        {"x/tasks": tasks("a"), "y/tasks": tasks("b")},
        {"x-tasks": ["a"], "y-tasks": ["b"]},
    ),
    "odd names": (
        {"datasets/q\"'); 1%0 #": tasks("a"), "datasets/é\\n\n=:": tasks("b")},
        {"q-1-0": ["a"], "é-n": ["b"]},
    ),
}


@pytest.mark.parametrize(("content", "outputs"), LAYOUTS.values(), ids=LAYOUTS)
def test_it_finds_the_datasets(repo, content, outputs):
    write(repo.path, content)
    said = repo.ok("harbor-init").out
    assert published(repo) == outputs
    assert ("left out docs/skeleton" in said) == ("docs/skeleton" in content)
    assert ("left out ci/fixtures (2 tasks)" in said) == ("ci/fixtures" in content)
    assert "not published" not in said


@pytest.mark.parametrize("listed", ["", '[[tasks]]\nname = "org/a"\n'])
def test_a_dataset_with_a_manifest_publishes_whole_with_no_warning(repo, listed):
    own = {"dataset.toml": MANIFEST + listed, "README.md": "", "LICENSE": "", "Makefile": ""}
    write(repo.path, own | {"tasks/a": task(name="org/a")})
    repo.ok("harbor-init")
    assert repo.ok("publish", "strict=1").err == ""
    assert names(repo.path / "dist/harbor") == ["LICENSE", "README.md", "a", "dataset.toml"]


@pytest.mark.parametrize(
    "content",
    [task({"README.md": ""}), {"tasks": AB | {"dataset.toml": "[gym]\n"}, "README.md": ""}],
    ids=["a task's README", "a manifest that is only for Gym"],
)
def test_it_writes_no_setting_that_is_not_needed(repo, content):
    write(repo.path, content)
    repo.ok("harbor-init")
    assert not re.search(r"^ +[^# ].*=", dodo_of(repo), re.MULTILINE)


def test_a_manifest_that_is_fixed_later_gets_its_digests(repo):
    write(repo.path, {"tasks/a": task(name="org/a"), "tasks/dataset.toml": "[dataset"})
    repo.ok("harbor-init")
    write(repo.path, {"tasks/dataset.toml": f'{MANIFEST}[[tasks]]\nname = "org/a"\n'})
    assert repo.ok("publish", "strict=1").err == ""


@pytest.mark.parametrize("words", [["--help"], ["-h"], ["tasks", "--help"]])
def test_help_writes_nothing(repo, words):
    assert "--share" in repo.ok("harbor-init", *words).out
    assert names(repo.path) == []


def test_it_takes_folders_as_a_shell_gives_them(repo):
    write(repo.path, {"x": AB, "y": AB, "z": AB, "empty": FOLDER, "README.md": ""})
    said = repo.ok("harbor-init", "x/", "./y", "empty", "README.md").out
    assert "left out empty: it holds no task" in said
    assert sorted(published(repo)) == ["x", "y"]


@pytest.mark.parametrize(
    ("content", "args", "cause"),
    [
        ({}, ["tsaks"], "does not exist\n  --> tsaks"),
        ({"x": FOLDER}, ["x"], "holds no task"),
        ({}, [".."], "outside"),
        ({"x": AB}, ["x", "x/a"], "lies in x"),
        ({"x": AB}, ["share=1"], "only --share"),
        ({"a/Task.toml": ""}, [], "must be named task.toml"),
        ({"tasks/hello/notes.md": ""}, [], "would overwrite this path\n  --> tasks/hello"),
        ({"tasks": "a file"}, [], "File exists\n  --> tasks"),
        ({"x": AB, ".gitignore": FOLDER}, [], "not a regular file\n  --> .gitignore"),
        ({"x": AB, "dodo.py": "# mine\n"}, [], '|         "dist/harbor",'),
        ({"x": AB, "dodo.py": "# mine\n"}, ["--share"], "move it away"),
        ({"x": AB, "dodo.py": "import doit_harbor\n"}, [], "uses doit-harbor already"),
        ({"x": tasks()}, ["x", "--share"], "not a git repository"),
    ],
)
def test_a_refusal_changes_nothing(repo, content, args, cause):
    write(repo.path, content)
    assert cause in refusal(repo, *args)


def test_it_does_not_pass_over_a_dodo_file_that_doit_was_given(repo):
    result = repo.doit("-f", "other/dodo.py", "harbor-init")
    assert (result.codes, names(repo.path)) == (["init-failed"], [])


def test_share_needs_git_and_tasks_that_build(repo):
    commit(repo, {"tasks": tasks(), "tasks/b/task.toml": "["})
    assert "git cannot be run" in refusal(repo, "--share", env={"PATH": "/nowhere"})
    assert "--> tasks/b/task.toml:1" in refusal(repo, "--share")


@pytest.mark.parametrize(
    ("old", "jobs", "added"),
    [
        (b"", None, b".doit.db*\n__pycache__/\n/dist/\n/jobs/\n"),
        (b"# \xe9\ndist", {"run/config.json": ""}, b"\n.doit.db*\n__pycache__/\n/jobs/\n"),
        (b"__pycache__/\r\n", {"nightly.yaml": ""}, b".doit.db*\r\n/dist/\r\n"),
        (b".doit*\n__pycache__\njobs\n/dist/", None, b""),
    ],
)
def test_gitignore_gets_the_lines_that_it_lacks(repo, old, jobs, added):
    write(repo.path, {"tasks": AB, ".gitignore": old, "jobs": jobs})
    repo.ok("harbor-init")
    assert (repo.path / ".gitignore").read_bytes() == old + added


@pytest.mark.parametrize(
    ("content", "args"),
    [
        ({".gitignore": "tasks/\n"}, []),
        ({".gitignore": "/tasks/*\n", "tasks/.gitkeep": "", "ci/fixture": task()}, []),
        ({".gitignore": "tasks\n"}, ["tasks"]),
        ({".gitignore": "tasks\n", "tasks": FOLDER}, ["tasks"]),
    ],
)
def test_it_asks_for_the_generator_of_an_ignored_folder_with_no_task(repo, content, args):
    commit(repo, content)
    said = refusal(repo, *args)
    assert "run your generator" in said and '"targets": ["tasks"]' in said


def test_a_new_folder_that_an_outer_repository_ignores_gets_its_first_task(repo):
    commit(repo, {".gitignore": "/scratch/\n", "scratch": FOLDER})
    repo.path /= "scratch"
    assert "wrote an example" in repo.ok("harbor-init").out
    assert "fill in" not in repo.ok("harbor-init").out


def test_it_suggests_a_base_for_each_image_that_looks_like_the_repos_own(repo):
    own = ["bench-base:latest", "ghcr.io/acme/app:v3", "localhost/tools:1", "my_image:2"]
    others = ["python:3.12-slim", "eclipse-temurin:21", "ghcr.io/astral-sh/uv:1", "a-b/c-d:1"]
    others += ["my-host:5000/app", f"bench-base@sha256:{'0' * 64}", "my-stage", "app-$TARGETARCH"]
    stages = "FROM scratch AS my-stage\n" + "".join(f"FROM {one}\n" for one in own[2:] + others)
    prebuilt = '[environment]\ndocker_image = "bench-base"\n'
    compose = f"services:\n  main: {{image: '${{MAIN_IMAGE_NAME}}'}}\n  app: {{image: {own[1]}}}\n"
    commit(
        repo,
        {"a": task({DOCKERFILE: stages, COMPOSE: compose}), "b": task({"task.toml": prebuilt})},
    )
    repo.git("remote", "add", "origin", "git@github.com:Acme/bench.git")
    repo.ok("harbor-init")
    assert re.findall(r'# +Base\("(.*?)"', dodo_of(repo)) == own


def test_the_lines_to_fill_in_are_all_that_a_release_needs(repo):
    made = tasks("ab", {DOCKERFILE: "FROM bench-base\n"}) | {"c": task(name="org/c")}
    commit(repo, {".gitignore": "/tasks/\n", "base/Dockerfile": "FROM scratch\n"})
    write(repo.path, {"tasks": made})
    assert "fill in the settings" in repo.ok("harbor-init").out
    assert "needs a name for each task" in dodo_of(repo)
    repo.ok("publish")
    (repo.path / "tasks").rename(repo.path.parent / "made")
    text = re.sub(r"# (?!To |A release |git ignores )", "", dodo_of(repo))
    text = text.replace('org="..."', 'org="acme", lock="lock", trials=Trials(on="request")')
    repo.dodo(text.replace("...", "base").replace("python generate.py", "cp -r ../made tasks"))
    repo.ok("release")
    assert re.findall(r'"(\w+/[abc])"', (repo.path / "lock").read_text()) == [
        "acme/a",
        "acme/b",
        "org/c",
    ]


def test_it_names_the_tasks_in_dist_if_it_finds_no_others(repo):
    write(repo.path, {"dist/tasks": tasks("ab")})
    assert "left out dist/tasks (2 tasks)" in repo.ok("harbor-init").out


def test_it_names_what_is_not_published(repo):
    write(repo.path, tasks("ab", {"assessment.md": "", ".DS_Store": ""}) | {"a/notes/x": ""})
    lines = [line for line in repo.ok("harbor-init").out.splitlines() if "not published" in line]
    assert lines == [
        "  not published: assessment.md in 2 tasks",
        "  not published: notes/ in 1 task",
    ]


def test_it_shows_the_variables_that_tasks_ask_for_and_allows_none(repo):
    compose = "services:\n  main:\n    environment: [REGION]\n"
    content = {
        "a": task({"task.toml": '[verifier.env]\nKEY = "${JUDGE_KEY}"\n'}),
        "b": task({COMPOSE: compose}),
        "c": task(),
        "broken": task({"task.toml": "["}),
    }
    write(repo.path / "tasks", content)
    said = repo.ok("harbor-init", env={"JUDGE_KEY": "hunter2"}).out
    assert "the trials of 2 tasks need variables" in said and "hunter2" not in said
    assert 'trials=Trials(env=["JUDGE_KEY", "REGION"], on="release")\n' in said
    assert "Trials" not in (repo.path / "dodo.py").read_text()


def test_harbors_boilerplate_asks_for_trust_only_if_a_variable_is_set(repo):
    boilerplate = """
services:
  main:
    build: {context: "${CONTEXT_DIR}"}
    image: ${MAIN_IMAGE_NAME}
    environment: ["TEST_DIR=${TEST_DIR}"]
    volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}"]
    deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
"""
    write(repo.path, {"tasks/a": task({COMPOSE: boilerplate})})
    assert "trust" not in repo.ok("harbor-init").out
    assert 'Trials(env=["CPUS"],' in repo.ok("harbor-init", env={"CPUS": "2"}).out


def test_it_stays_out_of_a_dist_and_a_shared_of_the_users(repo):
    commit(repo, tasks() | {"dist/harbor": tasks(), "shared/README.md": "Mine.\n"})
    theirs = tree(repo.path / "dist"), tree(repo.path / "shared")
    assert DOCKERFILE in share(repo, "shared-harbor")[1]
    assert published(repo, "dist-harbor") == {"harbor": ["a", "b", "c"]}
    assert (tree(repo.path / "dist"), tree(repo.path / "shared")) == theirs
    assert "/dist/" not in (repo.path / ".gitignore").read_text()


def test_share_moves_what_all_have_and_three_have_alike(repo):
    write(repo.path / "tasks", tasks("abcd", {"wrong/w/answer.md": "no", "task_data.json": "{}"}))
    write(repo.path / "tasks", {f"{id}/tests/not-in-d": "" for id in "abc"})
    write(repo.path / "tasks", {f"{id}/tests/pairs": str(id in "ab") for id in "abcd"})
    (repo.path / "tasks/c/tests/test.sh").chmod(0o755)
    commit(repo, {f"tasks/d/{DOCKERFILE}": "FROM other\n"})
    said, layer = share(repo)
    assert layer == {DOCKERFILE, "tests/test.sh", "wrong/w/answer.md"}
    assert "tasks: 10 copies became 3 files in shared/" in said
    assert f"drift? {DOCKERFILE} is the same in 3 tasks, and differs in d\n" in said
    assert "drift? tests/test.sh is the same in 3 tasks, and differs in c (mode)\n" in said
    assert names(repo.path / "tasks/a") == [
        "instruction.md",
        "task.toml",
        "task_data.json",
        "tests",
    ]
    staged = repo.git("status", "--porcelain", "--no-renames").splitlines()
    assert sorted(line[:2] for line in staged) == ["??"] + 4 * ["A "] + 10 * ["D "]
    assert "uses doit-harbor already" in refusal(repo, "--share")


def test_share_never_moves_an_instruction_or_a_solution(repo):
    own = ["instruction.md", "solution/solve.sh", "solution/data"]
    own += [f"steps/one/{path}" for path in own]
    same = dict.fromkeys([*own, "tests/solution/instruction.md"], "#!/bin/sh\n")
    commit(repo, {"tasks": tasks(more=same | {"task.toml": '[[steps]]\nname = "one"\n'})})
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh", "tests/solution/instruction.md"}


def test_share_moves_only_what_most_tasks_have(repo):
    others = {id: task({DOCKERFILE: f"FROM {id}\n"}) for id in "def"}
    commit(repo, {"tasks": tasks() | others})
    assert share(repo)[1] == {"tests/test.sh"}


def published_from_a_clone(repo):
    repo.git("add", "--all")
    repo.git("commit", "-m", "More")
    clone = copy.copy(repo)
    clone.path = Path(tempfile.mkdtemp(dir=repo.path.parent))
    repo.git("clone", ".", clone.path)
    clone.ok("publish")
    return digests(clone.path / "dist/harbor")


@pytest.mark.parametrize(
    "setting", ["core.autocrlf input", "core.autocrlf true", "core.fileMode false", "text=auto"]
)
def test_a_clone_gets_the_same_bytes_and_modes_after_sharing(repo, setting):
    more = {"tests/data.csv": b"a,b\r\n", "tests/run": "", "tests/a.log": "", "tests/.env": ""}
    write(repo.path, {"tasks": tasks(more=more), ".gitignore": "*.log\n.env\n"})
    for script in repo.path.glob("tasks/*/tests/run"):
        script.chmod(0o755)
    commit(repo)
    if "=" in setting:
        write(repo.path, {".gitattributes": f"* {setting}\n"})
    else:
        repo.git("config", *setting.split())
    repo.ok("harbor-init")
    before = published_from_a_clone(repo)
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh", *more}
    assert published_from_a_clone(repo) == before


def test_an_attribute_that_changes_no_byte_does_not_stop_sharing(repo):
    commit(repo, {"tasks": tasks(), ".gitattributes": "tasks/** linguist-generated -diff\n"})
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo >>tasks/d/tests/test.sh", "not committed\n  --> tasks/d/tests/test.sh"),
        ("cp -r tasks/d tasks/e && git add tasks", "not committed\n  --> tasks/e/"),
        ("rm -r tasks/d", "not committed\n  --> tasks/d/"),
        ("cp -r tasks/d tasks/e", "not tracked\n  --> tasks/e/task.toml"),
        ("git sparse-checkout set tasks/a tasks/b tasks/c", "`git status`\n  --> tasks/d/"),
        ("git update-index --assume-unchanged tasks/d/task.toml", "`git status`\n  --> tasks/d/"),
        (
            "git update-index --add --cacheinfo 160000,$(git rev-parse @),tasks/sub"
            " && mkdir tasks/sub && git -c user.name=t -c user.email=t@example.com commit -m Sub",
            "`git status`\n  --> tasks/sub",
        ),
        ("touch .git/index.lock", "index.lock"),
    ],
    ids=["edited", "staged", "deleted", "new", "sparse", "hidden", "a submodule", "git is busy"],
)
def test_share_needs_tasks_that_are_as_in_a_clone(repo, command, cause):
    commit(repo, {"tasks": tasks("abcd")})
    repo.run("sh", "-c", command)
    assert cause in refusal(repo, "--share")


def test_share_takes_no_path_that_git_has_and_touches_no_other_change(repo):
    commit(repo, {"tasks": tasks(), "shared/tests/mine": "", "notes": ""})
    shutil.rmtree(repo.path / "shared")
    write(repo.path, {"notes": "More.\n"})
    assert DOCKERFILE in share(repo, "shared-harbor")[1]
    assert repo.git("diff", "--name-only").split() == ["notes", "shared/tests/mine"]


def test_share_refuses_below_a_dodo_file_that_would_lose_the_files(repo):
    commit(repo, {"tasks": tasks()})
    repo.ok("harbor-init")
    repo.path /= "tasks"
    assert "dodo.py:1" in refusal(repo, "--share")


def test_share_replaces_its_own_dodo_file_that_git_checked_out_with_crlf(repo):
    commit(repo, {"tasks": tasks()})
    repo.ok("harbor-init")
    dodo = repo.path / "dodo.py"
    dodo.write_bytes(dodo.read_bytes().replace(b"\n", b"\r\n"))
    assert "wrote dodo.py" not in repo.ok("harbor-init").out
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh"}


def test_share_replaces_its_own_dodo_file_after_a_task_was_added(repo):
    commit(repo, {"tasks": tasks(more={"task.toml": ""})})
    repo.ok("harbor-init")
    commit(repo, {"tasks": tasks("e", {"task.toml": ""})})
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh"}


def test_share_keeps_a_copy_that_a_link_points_to(repo):
    write(repo.path, {"tasks": tasks("abcde")})
    (repo.path / "sample.sh").symlink_to("tasks/a/tests/test.sh")
    (repo.path / "lite").symlink_to("tasks/b")
    commit(repo)
    repo.ok("harbor-init", "--share", "tasks")
    assert (repo.path / "sample.sh").exists() and (repo.path / "lite" / DOCKERFILE).exists()
    assert not (repo.path / "tasks/c/tests/test.sh").exists()


def test_a_file_that_one_task_has_not_committed_stays(repo):
    commit(repo, {"tasks": tasks("abc", {"tests/conftest.py": ""}) | tasks("d")})
    write(repo.path, {"tasks/d/tests/conftest.py": "# An experiment.\n"})
    assert share(repo)[1] == {DOCKERFILE, "tests/test.sh"}


def test_each_dataset_of_a_monorepo_gets_its_own_layer(repo):
    other = tasks(more={DOCKERFILE: "FROM other\n"})
    commit(repo, {"sub/datasets": {"x": tasks(), "y": other, "z": AB}})
    repo.path /= "sub"
    assert "z: nothing to share" in repo.ok("harbor-init", "--share").out
    assert names(repo.path / "shared") == ["x", "y"]
    assert published(repo).keys() == {"x", "y", "z"}
    assert (repo.path / "dist/y/a" / DOCKERFILE).read_text() == "FROM other\n"


def test_templates_share_too(repo):
    rows = {id: {"tasks.jsonl": f'{{"task_id": "{id}1", "answer": "1"}}\n'} for id in "abc"}
    commit(repo, {f"tasks/{id}": template(rows[id] | {"README.md": ""}) for id in "abc"})
    assert share(repo)[1] == {DOCKERFILE, "tests/verifier.py"}


def test_what_git_or_a_layer_would_treat_otherwise_stays(repo):
    staying = [".gitignore", "tests/b.bin", "tests/c.template.txt", "tests/ro/x", "tests/ro/rw/y"]
    write(repo.path, {"tasks": tasks("abcd", dict.fromkeys(staying, "text\n"))})
    for folder in repo.path.glob("tasks/*/tests/ro"):
        folder.chmod(0o555)
    commit(repo, {".gitattributes": "tasks/**/*.bin -text\n"})
    said, layer = share(repo)
    assert layer == {DOCKERFILE, "tests/test.sh"}
    assert all(f"kept {path}" in said for path in staying)


@pytest.mark.parametrize(
    "odd",
    [
        {"tests/x.template.txt": "{{ task_id }}\n"},
        {"instruction.template.md": "Do {{ task_id }}.\n"},
        {"tests/test.sh": None},
    ],
    ids=["would be rendered", "would be refused", "would get the dataset's grader"],
)
def test_a_task_that_a_layer_would_change_does_not_take_it(repo, odd):
    helper = {"tests/helper.py": "", "tests/test.sh": TEST_SH}
    content = tasks(more=helper) | {"[ab]": task(helper | odd), "verifier.py": VERIFIER}
    commit(repo, {"tasks": content})
    before = tree(repo.path / "tasks/[ab]")
    said = repo.ok("harbor-init", "--share").out
    assert "kept all of tasks/[ab]: a layer would change its build" in said
    assert tree(repo.path / "tasks/[ab]") == before
    assert not (repo.path / "tasks/a" / DOCKERFILE).exists()
    assert 'Shared("shared", select=["!/[[]ab]"])' in (repo.path / "dodo.py").read_text()


@pytest.mark.parametrize(
    ("path", "cause"), [(DOCKERFILE, "local modifications"), ("instruction.md", "no longer build")]
)
def test_an_edit_after_the_plan_is_not_lost(repo, path, cause):
    commit(repo, {"tasks": tasks()})
    file = repo.path / "tasks/c" / path
    edit = f"""
import harbor_publisher.adopt.steps as steps, pathlib
def fill_layer(*args, fill=steps.fill_layer):
    pathlib.Path({str(file)!r}).write_text("FROM new")
    fill(*args)
steps.fill_layer = fill_layer
"""
    assert cause in repo.doit("harbor-init", "--share", before=edit).err
    assert file.read_text() == "FROM new"


FAULT = """
import errno, os, sys
def hook(event, args, left=[{number}]):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    writes = writes or event in ("os.mkdir", "os.rename", "os.chmod")
    is_git = event == "subprocess.Popen" and {{"update-index", "rm"}} & {{*args[1]}}
    if is_git or writes and str(args[0]).startswith(os.getcwd()):
        left[0] -= 1
        if left[0] == 0:
            {fault}
sys.addaudithook(hook)
"""
NO_SPACE, KILL = "raise OSError(errno.ENOSPC, 'No space')", "os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("fault", "status", "step"),
    [
        pytest.param(KILL, -signal.SIGKILL, 1, marks=pytest.mark.exhaustive),
        (NO_SPACE, 1, 8),
        ("os.kill(os.getpid(), 2)", -signal.SIGINT, 13),
    ],
)
def test_after_a_fault_at_any_write_the_tasks_build_and_git_undoes_the_move(
    repo, fault, status, step
):
    commit(repo, {"tasks": tasks()})
    repo.ok("harbor-init")
    commit(repo)
    built, before = repo.from_nothing()[1], tree(repo.path / "tasks")
    for number in range(step, 100, step):
        faulty = FAULT.format(number=number, fault=fault)
        result = repo.doit("harbor-init", "--share", before=faulty)
        assert result.status in (0, status), result
        assert repo.from_nothing()[1] == built
        repo.git("stash")
        assert (repo.git("diff", "HEAD"), tree(repo.path / "tasks")) == ("", before)
        if result.status == 0:
            break
    assert number > step and "copies became" in result.out


# The process dies once the file is opened for writing, and so before it has any content.
KILLED_AT_A_NEW_FILE = """
import builtins, os
def killing_open(file, mode="r", *more, left=[{number}], open=open, **options):
    opened = open(file, mode, *more, **options)
    if mode in ("wb", "x"):
        left[0] -= 1
        if left[0] == 0:
            os.kill(os.getpid(), 9)
    return opened
builtins.open = killing_open
"""


@pytest.mark.parametrize("number", [1, 6], ids=["the first task", "dodo.py"])
def test_it_can_run_again_after_it_was_killed(repo, number):
    killed = repo.doit("harbor-init", before=KILLED_AT_A_NEW_FILE.format(number=number))
    assert killed.status == -signal.SIGKILL
    repo.ok("harbor-init")
    assert published(repo) == {"harbor": ["hello"]}
