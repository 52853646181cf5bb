"""A publish never removes what it did not write, and goes on past what it cannot remove."""

import os
import shlex
import subprocess

import pytest

from repo import finish, result_of
from support import names, needs_bwrap, task, template, tree, write

WORK = ["results~/notes.txt", "notes~", "a.pyc", "x.swp", "__pycache__/notes", ".DS_Store/notes"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make another user's files")


@pytest.mark.parametrize("path", WORK)
def test_a_leftovers_name_excuses_nothing(repo, path):
    repo.add({"a": task()})
    write(repo.out, {path: "mine"})
    assert repo.fails().codes == ["bad-output"]
    repo.out.rename(repo.path / "aside")
    repo.ok()
    write(repo.out, {path: "mine"})
    assert repo.fails().codes == ["foreign-entry"]
    repo.ok("clean")
    assert tree(repo.out) == tree(repo.path / "aside")


def test_caches_are_no_ones_work(repo):
    repo.add({"a": task()})
    repo.ok()
    write(repo.out, {"__pycache__/metric.pyc": "", ".DS_Store": ""})
    repo.ok("status")
    repo.ok()
    assert repo.is_current()


def mounted(repo, mounts, *args):
    doit = [repo.python, "-m", "doit", *args]
    return finish(repo.spawn("bwrap", "--dev-bind", "/", "/", *mounts, *doit))


@needs_bwrap
def test_an_output_that_is_a_mount_point(repo):
    repo.add({"a": task()})
    repo.ok()
    repo.add({"b": task()})
    mount = "--bind", repo.out, repo.out
    found = mounted(repo, mount, "format=json").dataset
    [error] = found["diagnostics"]
    assert (found["built"], error["code"]) == ([], "bad-output")
    assert "mount point" in error["message"]
    assert "a folder inside it" in error["help"]


@as_root
def test_an_output_in_a_lower_overlay_layer(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    top = repo.path.parent
    for name in ("upper", "work", "merged"):
        (top / name).mkdir()
    layers = f"lowerdir={repo.path},upperdir={top}/upper,workdir={top}/work,redirect_dir=off"
    script = f"""mount -t overlay -o {shlex.quote(layers)} overlay {top}/merged; cd {top}/merged
        echo New. >src/a/instruction.md; {repo.python} -m doit
        rm -r out; {repo.python} -m doit; cat out/a/instruction.md"""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True)
    result = result_of(done.returncode, done.stdout, done.stderr)
    assert result.codes == ["bad-output"]
    assert "lower layer of an overlay" in result.err
    assert result.out.endswith("New.\n")


@as_root
@pytest.mark.parametrize("cache", ["a/tests/__pycache__", "__pycache__"])
@pytest.mark.parametrize("command", ["publish", "clean"])
def test_files_of_another_user_are_set_aside_and_said_once(repo, cache, command):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    for path in (write(repo.out / cache, {"x.pyc": ""}), repo.out / cache / "x.pyc"):
        os.chown(path, 12345, 12345)
    assert repo.ok(command).err.count("note: left") == 1
    for edit in ({"a/instruction.md": "New."}, {"c": task()}, {"d": task()}):
        repo.add(edit)
        assert repo.ok().err == ""
        assert repo.is_current()
    repo.ok("clean")
    [left] = repo.path.rglob("x.pyc")
    assert ".out.publish/left" in str(left)
    assert not repo.out.exists()


@pytest.mark.parametrize("folder", ["out/a", "out"])
@pytest.mark.parametrize("command", ["publish", "clean"])
def test_a_read_only_output(repo, folder, command):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    repo.run("chmod", "-R", "a-w", folder)
    assert repo.ok(command).err == ""
    assert repo.is_current() if command == "publish" else "out" not in names(repo.path)


def test_a_vendored_tree_is_only_copied(repo):
    vendored = {"config.template.json": "{}", "page.template.html": "{{ answer }} {{ version }}"}
    write(repo.path, {"shared/environment/vendor": vendored})
    repo.add({"t": template({"rows/r1/tests/vendor": vendored})})
    repo.declare("shared=[Shared('shared')], verbatim=['vendor/'], strict=True")
    assert repo.ok().err == ""
    for folder in ("r1/tests/vendor", "r1/environment/vendor", "r2/environment/vendor"):
        assert {file.name: file.read_text() for file in (repo.out / folder).iterdir()} == vendored
    assert (repo.out / "r1/instruction.md").read_text() == "Say r1.\n"
    repo.declare("shared=[Shared('shared')], verbatim=['*.html']")
    assert len(set(repo.ok().codes)) == 1
    assert names(repo.out / "r1/tests/vendor") == ["config.json", "page.template.html"]
