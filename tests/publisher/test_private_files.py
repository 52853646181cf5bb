"""No private file is published from a task, a template, a row's folder or a layer."""

import re
import shutil

import pytest

from harbor_publisher import publish_harbor
from support import codes, files, let_the_clock_tick, names, refusal, task, template, write

MAKES = "def task_make(): return {'actions': ['true'], 'targets': [%r]}"


@pytest.fixture
def tracked(repo):
    repo.add({"a": task({"tests/.env": "fixture"}), "t": template()})
    write(repo.path, {".gitignore": "*.pem\n*.local\n.pytest_cache\n", "layer/tests/x": ""})
    repo.declare("shared=[Shared('layer')]")
    repo.git("init")
    repo.git("add", ".")
    assert repo.ok("publish").codes == []
    return repo


def copies_of_the_secret(repo):
    work = repo.path / ".out.publish"
    return [file for file in files(work) if (work / file).read_bytes() == b"secret"]


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("src/a/environment/.env.local", "a/environment/.env.local"),
        ("src/a/environment/.env", "a/environment/.env"),
        ("src/a/environment/lib/.git/config", "a/environment/lib/.git"),
        ("src/t/tests/deploy.pem", "r?/tests/*.pem"),
        ("src/t/rows/r1/tests/deploy.pem", "r1"),
        ("layer/tests/deploy.pem", "*/tests/deploy.pem"),
    ],
)
def test_a_private_file_stops_the_publish_until_it_is_allowed(tracked, path, pattern):
    write(tracked.path, {path: "secret"})
    result = tracked.fails("publish")
    assert result.codes == ["private-file"]
    assert path.removesuffix("/config") in result.err
    assert not copies_of_the_secret(tracked)
    tracked.declare(f"shared=[Shared('layer')], silence={{'private-file': [{pattern!r}]}}")
    tracked.ok("publish")
    assert any((tracked.out / file).read_text() == "secret" for file in files(tracked.out))


def test_a_change_to_gitignore_or_to_the_index_is_noticed(tracked):
    write(tracked.path, {".gitignore": "*.key", "src/a/tests/x.txt": ""})
    let_the_clock_tick()
    tracked.ok("publish")
    write(tracked.path, {".gitignore": "*.txt"})
    assert tracked.fails("publish").codes == ["private-file"]
    tracked.git("add", "-f", "src/a/tests/x.txt")
    tracked.ok("publish")
    tracked.git("rm", "--cached", "src/a/tests/.env")
    assert tracked.fails("publish").codes == ["private-file"]


@pytest.mark.parametrize("home", ["src/a", "src/t", "layer"])
def test_an_ignored_cache_is_left_out(tracked, home):
    before = files(tracked.out)
    write(tracked.path / home, {"tests/.pytest_cache/v/cache/nodeids": "[]"})
    assert tracked.built() == []
    assert files(tracked.out) == before


def test_a_generated_task_is_published_but_for_private_names(tracked):
    write(tracked.path, {".gitignore": "src/made/\n*.pem", "src/made/b": task({"tests/x.pem": ""})})
    tracked.declare("shared=[Shared('layer')], after=['make']", MAKES % "src/made")
    assert tracked.built() == ["b"]
    tracked.add({"made/b/tests/.env.prod": ""})
    assert tracked.fails("publish").codes == ["private-file"]


@pytest.mark.parametrize("is_a_clone", [False, True])
def test_an_ignored_task_beside_tracked_ones_is_private(tracked, is_a_clone):
    write(tracked.path, {".gitignore": "# Ours\nheld*/", "src/held [1]/h": task({"tests/k": ""})})
    if is_a_clone:
        tracked.git("init", "src/held [1]")
        tracked.git("-C", "src/held [1]", "add", ".")
    for settings, command in [("", "check"), ("", "preview only=h"), ("select=['h']", "publish")]:
        tracked.declare(f"{settings or 'strict=False'}, after=['make']", MAKES % "src/other")
        result = tracked.fails(*command.split())
        assert result.codes == ["private-file"]
        assert "ignored by .gitignore:2: held*/" in result.err
    tracked.declare(re.search(r"Dataset\((exclude=.*?\])\)", result.err)[1])
    tracked.ok()
    assert names(tracked.out) == ["a", "r1", "r2"]
    tracked.git("rm", "--cached", "-f", "src/a/task.toml", "src/t/task.toml")
    tracked.declare()
    assert "h" in tracked.built()


def test_a_pattern_allows_a_dot_env_or_a_git_only_if_it_names_it(tracked):
    write(tracked.path, {".gitignore": "*.csv\n.env"})
    tracked.add({f"t{n}": task({f"environment/{n}.csv": ""}) for n in range(12)})
    result = tracked.fails()
    assert '["*/environment/*"]' in result.err and "ignored by .gitignore:1: *.csv" in result.err
    tracked.add({f"t{n}/environment/{n}/.env": "" for n in range(12)} | {"a/tests/.git/x": ""})
    patterns = ["*/environment/*", "a", "*"]
    tracked.declare(f"silence={{'private-file': {patterns}}}")
    offered = re.findall(r'silence={"private-file": \["(.*)"\]}', tracked.fails().err)
    assert offered == ["a/tests/.git", "*/environment/*/.env"]
    tracked.declare(f"silence={{'private-file': {patterns + offered}}}")
    tracked.ok()


def test_a_file_that_is_no_longer_allowed_leaves_the_stage(tracked):
    tracked.add({"a/tests/deploy.pem": "secret"})
    tracked.declare("silence=['private-file']")
    let_the_clock_tick()
    tracked.ok("check")
    assert copies_of_the_secret(tracked)
    tracked.declare()
    tracked.fails("check")
    assert not copies_of_the_secret(tracked)


@pytest.mark.parametrize(("version", "codes"), [("2.32.7", ["old-git"]), ("2.33.0 (Apple)", [])])
def test_an_old_git_is_refused(tracked, version, codes):
    script = f'#!/bin/sh\n[ "$4" != version ] && exec {shutil.which("git")} "$@"\n'
    folder = write(tracked.path / "bin", {"git": f"{script}echo 'git version {version}'"})
    (folder / "git").chmod(0o755)
    assert tracked.doit(env={"PATH": f"{folder}:{tracked.env['PATH']}"}).codes == codes


def test_nothing_is_published_if_git_cannot_answer(src):
    text = refusal(src, {".git": "gitdir: /absent\n", "a": task()})
    assert codes(text) == ["git-failed"]
    assert publish_harbor(src, "out", silence=["git-failed"]).ok


def test_a_preview_is_not_made_with_a_private_file(tracked):
    write(tracked.path, {"src/a/tests/deploy.pem": "secret"})
    result = tracked.fails("preview", "only=a")
    assert (result.codes, result.out) == (["private-file"], "")
    assert not list(tracked.path.glob("**/preview/a"))
    tracked.declare("silence={'private-file': ['a/tests/deploy.pem']}")
    tracked.ok("preview", "only=a")
    assert list(tracked.path.glob("**/preview/a/tests/deploy.pem"))


@pytest.mark.parametrize("name", ["deploy.pem", ".env"])
@pytest.mark.parametrize("named_by", ["extra_files", "manifest", "Shared"])
def test_a_private_file_that_is_named_by_itself_is_refused(tracked, name, named_by):
    tracked.add({name: "secret"})
    if named_by == "manifest":
        tracked.add({"dataset.toml": f'[dataset]\nname = "o/d"\n[[files]]\npath = "{name}"\n'})
    settings = {
        "extra_files": f"extra_files=[{name!r}]",
        "manifest": "",
        "Shared": f"shared=[Shared('src/{name}', into='tests/named')]",
    }
    tracked.declare(settings[named_by])
    assert "private-file" in tracked.fails("publish").codes
    tracked.git("add", "-f", f"src/{name}")
    tracked.ok("publish")


def test_files_in_a_folder_that_is_ignored_as_a_whole_are_generated(tracked):
    made = {"build/tool": "", "src/t/rows/r1/tests/picture": ""}
    write(tracked.path, made | {".gitignore": "build/\nrows/\n"})
    tracked.declare("shared=[Shared('build/tool', into='tests/tool')]")
    tracked.ok("publish")
    assert {"r1/tests/tool", "r1/tests/picture"} <= set(files(tracked.out))


def test_the_help_for_many_files_allows_their_folder_and_no_more(tracked):
    write(tracked.path, {f"src/a/tests/keys/{number}/x.pem": "" for number in range(12)})
    setting = 'silence={"private-file": ["a/tests/keys/*"]}'
    assert setting in tracked.fails("publish").err
    tracked.declare(setting)
    tracked.ok("publish")
