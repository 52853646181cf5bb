"""A re-publish does work for what changed, and no judge is asked twice: counted, not timed."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest

from support import (
    FOLDER,
    MANIFEST,
    edit_unseen,
    gym_task,
    let_the_clock_tick,
    task,
    template,
    tree,
    write,
)

SPY = """import os, sys, harbor.models.task.task as module
def load(path, usual=module.Task):
    os.write(2, f"loaded {path.name}\\n".encode())
    return usual(path)
module.Task = load
def hook(event, args):
    events = "open", "os.link", "os.mkdir", "os.remove", "os.rename"
    if event in events and isinstance(args[0], str):
        if event != "open" or not args[2] & os.O_DIRECTORY:
            os.write(2, f"touched {args[0]}\\n".encode())
sys.addaudithook(hook)
"""


def work(repo, *args):
    """The tasks that Harbor loaded, and those of which a file was read, written or linked."""
    let_the_clock_tick()
    lines = repo.ok("-n", "0", *args, before=SPY).err.splitlines()
    loaded = sorted(line.split()[1] for line in lines if line.startswith("loaded"))
    return loaded, {part for line in lines for part in line.split("/") if part.startswith("task-")}


@pytest.fixture
def published(repo):
    repo.declare("sync_digests=True")
    repo.add(
        {f"task-{n}": gym_task(name=f"org/{n}") for n in range(4)} | {"dataset.toml": MANIFEST}
    )
    let_the_clock_tick()
    repo.ok()
    return repo


def test_each_commit_touches_only_what_changed(published):
    for ids in (["task-0"], ["task-1", "task-2"], ["task-0"], [], ["task-3"], []):
        published.add({f"{id}/README.md": os.urandom(4).hex() for id in ids})
        assert work(published) == (ids, set(ids))
    assert tree(published.out) == published.from_nothing()[1]


TAMPERING = {
    "edit": lambda at: edit_unseen(at / "task-1/instruction.md", b"Undo!!\n"),
    "replace": lambda at: (at / "task-1/task.toml").unlink() or write(at, {"task-1/task.toml": ""}),
    "add": lambda at: write(at, {"task-1/tests/.ng/x": "", "x": "", "dataset.toml": FOLDER}),
    "chmod": lambda at: [(at / path).chmod(0o500) for path in ("task-1/tests", "")],
    "swap": lambda at: shutil.rmtree(at / "task-1") or (at / "task-2").rename(at / "task-1"),
    "link": lambda at: shutil.rmtree(at) or at.symlink_to(Path("../src")),
    "lose": shutil.rmtree,
}


@pytest.mark.parametrize("how", TAMPERING)
def test_a_damaged_spare_costs_only_time(published, how):
    TAMPERING[how](published.path / ".out.publish/spare")
    for turn in range(3):
        published.add({"task-0/README.md": str(turn)})
        loaded, touched = work(published)
        assert tree(published.out) == published.from_nothing()[1]
    assert (loaded, touched) == (["task-0"], {"task-0"})


def test_without_hard_links_no_copy_in_the_spare_is_trusted(published):
    refuse = "import os\ndef link(*_): raise PermissionError(1, 'no')\nos.link = link"
    for id in ("task-1", "task-0", "task-2"):
        published.add({f"{id}/README.md": ""})
        published.ok(before=refuse)
        assert tree(published.out) == published.from_nothing()[1]
        edit_unseen(published.path / f".out.publish/spare/{id}/instruction.md", b"Undo!!\n")


def test_a_verdict_holds_in_a_clone_and_after_a_branch_switch(published):
    clone = published.clone(umask=0o002)
    assert work(clone)[0] == []
    clone.add({"task-0/instruction.md": "Another branch."})
    assert work(clone)[0] == ["task-0"]
    clone.git("checkout", "src")
    assert work(clone)[0] == []
    assert len(work(clone, "-a")[0]) == 4


def test_a_verdict_holds_for_another_dataset_and_after_an_upgrade(repo):
    repo.dodo("task_publish = harbor_rules(Dataset('src', 'out'), Dataset('src', 'two', 'two'))")
    repo.add({"task-0": task()})
    assert work(repo)[0] == ["task-0"]
    upgrade = "import doit_harbor.run\ndoit_harbor.run.tools_digest = lambda _: 'newer'"
    result = repo.ok("publish:src", before=SPY + upgrade)
    assert "built 1" in result.out
    assert "loaded" not in result.err


def test_an_upgrade_of_any_library_that_reads_a_task_builds_it_again(repo):
    repo.add({"task-0": task()})
    needed = [line for line in metadata.requires("doit-harbor") if "extra" not in line]
    libraries = {re.match(r"[\w-]+", line)[0] for line in needed} - {"doit", "rich"}
    assert "tomlkit" in libraries
    let_the_clock_tick()
    for library in sorted(libraries):
        repo.ok()
        upgrade = (
            "from importlib import metadata\nusual = metadata.version\n"
            f"metadata.version = lambda name: '99' if name == {library!r} else usual(name)"
        )
        assert "built 1" in repo.ok(before=upgrade).out, library


def test_gits_list_of_ignored_files_is_hashed_once_for_all_rows(repo):
    spy = """import os, doit_harbor.cache.freshness as module
def key_of(*parts, usual=module.key_of):
    os.write(2, b"hashed " * ("picture.png" in ascii(parts)))
    return usual(*parts)
module.key_of = key_of"""
    repo.add(template({"picture.png": "", "../.gitignore": "*.png"}))
    repo.git("init")
    let_the_clock_tick()
    repo.ok()
    assert repo.ok(before=spy).err.count("hashed") == 1


def test_old_verdicts_and_records_are_pruned(repo):
    few = "import doit_harbor.cache.verdicts as module\nmodule._SPARE_KEYS = 1"
    for turn in range(8):
        shutil.rmtree(repo.src / f"a{turn - 1}", ignore_errors=True)
        repo.add({"kept": task(), f"a{turn}": task({"README.md": str(turn)})})
        repo.ok(before=few)
    with closing(sqlite3.connect(repo.path / ".doit.db.harbor")) as db:
        targets = sorted(name.decode() for (name,) in db.execute("select name from tasks"))
        [[verdicts]] = db.execute("select count(*) from verdicts")
    assert [name for name in targets if name.startswith("stage:")] == [
        "stage:src/a7",
        "stage:src/kept",
    ]
    assert verdicts == 2 + 1 + 2 * 2
    assert work(repo.clone())[0] == []
