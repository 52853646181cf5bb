"""A folder that was once the output may hold someone's work, and the spare is only a cache."""

import os
import shutil
from pathlib import Path

import pytest

from harbor_publisher import publish_harbor
from harbor_publisher.output import commit
from repo import before_commit
from support import MARKER, files, names, publish, task, write

SPARE, STAGE = ".out.publish/spare", ".out.publish/stage"


def left(top):
    """The files that were set aside, each without the folder that keeps it apart from others."""
    folder = top / ".out.publish/left"
    return sorted(path.partition("/")[2] for path in files(folder)) if folder.exists() else []


@pytest.fixture
def shell(repo):
    """The working directory of a shell that stood in the output while a publish swapped it."""
    repo.add({"a": task(), "b": task()})
    repo.ok()
    descriptor = os.open(repo.out, os.O_RDONLY)
    repo.add({"c": task()})
    repo.ok()
    yield Path(f"/proc/self/fd/{descriptor}").resolve()
    os.close(descriptor)


@pytest.mark.parametrize("command", ["publish", "clean"])
def test_what_a_shell_writes_in_the_old_output_is_kept(repo, shell, command):
    write(shell, {"jobs/1/result.json": "", "d/notes": "", "copy/task.toml": "", ".DS_Store": ""})
    kept = ["copy/task.toml", "d/notes", "jobs/1/result.json"]
    repo.add({"d": task()})
    assert repo.ok(command).err.count("note: left") == 3
    assert left(repo.path) == kept
    assert repo.ok().err == ""
    assert repo.is_current()
    assert "kept .out.publish/left" in repo.ok("clean").out
    assert left(repo.path) == kept
    assert names(repo.path / ".out.publish") == [".gitignore", "left"]


def test_so_is_what_it_writes_during_the_run(repo, shell):
    repo.declare(more=before_commit(f"open('{shell}/notes', 'w').close()"))
    repo.add({"d": task()})
    repo.ok()
    assert left(repo.path) == ["notes"]
    assert repo.is_current()


def test_so_is_what_it_writes_just_after_the_swap(src, monkeypatch):
    out = publish(src, {"a": task()})
    swap = commit._swap

    def swap_and_write(output, tree):
        swap(output, tree)
        write(tree, {"notes": ""})

    monkeypatch.setattr(commit, "_swap", swap_and_write)
    assert publish_harbor(write(src, {"b": task()}), out).ok
    assert left(src.parent) == ["notes"]


@pytest.mark.parametrize("name", ["stage", "previous"])
def test_an_old_output_that_a_killed_run_left(repo, name):
    repo.add({"a": task()})
    repo.ok()
    write(shutil.copytree(repo.out, repo.path / ".out.publish" / name), {"notes": ""})
    repo.add({"b": task()})
    repo.ok("check")
    repo.ok()
    assert left(repo.path) == ["notes"]
    assert repo.is_current()


@pytest.mark.parametrize("published", [False, True])
def test_a_twin_is_never_taken_for_someones(repo, published):
    repo.add({"a": task()})
    if published:
        repo.ok()
    losses = [f"{STAGE}/new0", STAGE, "out", ".doit.db.harbor", f"{SPARE}/{MARKER}", "src/new5"]
    for number, lost in enumerate(losses):
        repo.add({f"new{number}": task()})
        repo.ok("check")
        repo.run("rm", "-rf", lost)
        assert repo.ok().err == "", lost
        assert repo.is_current()
    repo.add({"last": task()})
    repo.ok("check")
    assert repo.ok("clean").err == ""
    assert not (repo.path / ".out.publish").exists()


def test_a_spare_that_is_damaged_while_a_house_rule_runs(repo):
    harms = {
        "b": f"rm -rf {SPARE}",
        "c": f"rm -rf {SPARE}/b",
        "d": f"rm {SPARE}/c/tests/test.sh {SPARE}/a/instruction.md",
        "e": f"touch {SPARE}/d/tests/extra",
        "f": f"rm {SPARE}/e/instruction.md; echo Other. >{SPARE}/e/instruction.md",
    }
    cases = "".join(f"{id}) {harm};;\n" for id, harm in harms.items())
    write(repo.path, {"rule.sh": f'case $(basename "$1") in\n{cases}esac'})
    repo.declare("checks=['sh rule.sh']")
    for id, harm in harms.items():
        repo.add({"a": task(), id: task()})
        repo.ok()
        assert repo.is_current(), harm


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), 9)", "raise OSError(28, 'No space')"])
def test_a_spare_that_was_moved_and_not_moved_back_is_not_taken_for_someones(repo, fault):
    """A commit moves the spare away and back, to see whether it can be moved."""
    stop = f"""import os, sys
def hook(event, args):
    if event == "os.rename" and args[0].endswith("{STAGE}/{MARKER}"):
        os.write(1, b"stopped")
        {fault}
sys.addaudithook(hook)
"""
    repo.add({"a": task()})
    repo.ok()
    repo.add({"b": task()})
    assert "stopped" in repo.doit(before=stop).out
    repo.ok()
    assert left(repo.path) == []
    assert repo.is_current()
