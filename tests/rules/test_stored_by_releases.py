"""What releases 0.3 and 0.4 stored still opens: no version moves, and no image is built again."""

import json
import shutil

import pytest

from quick_trials import INSTALL, judged
from support import PROJECT, digests

LOCKS = ("harbor.lock", "images.lock")
TASKS = {"0.3": 5, "0.4": 4}


def restore(repo, release):
    fixture = PROJECT / "tests/fixtures" / release
    shutil.copytree(fixture / "project", repo.path, dirs_exist_ok=True)
    for name in LOCKS:
        shutil.copy(fixture / name, repo.path)
    repo.dodo((fixture / "project/dodo.py").read_text() + INSTALL)
    repo.env["JUDGED"] = str(repo.path / "judged")
    return fixture


@pytest.mark.parametrize("release", TASKS)
@pytest.mark.parametrize("passes_in", ["a file", "the state"])
def test_nothing_moves(repo, release, passes_in):
    fixture = restore(repo, release)
    command, before = ["images", "release", "format=json"], ""
    if passes_in == "a file":
        shutil.copytree(fixture / "passes", repo.path / "passes")
        command.append("passes=passes")
    else:
        shutil.copy(fixture / "state.sqlite", repo.path / ".doit.db.harbor")
        before = "import harbor.models.task.task as module; module.Task = None"
    report = repo.ok(*command, before=before).dataset
    assert (report["diff"], report["images"]["built"]) == ([], [])
    assert report["trials"]["passed"] == TASKS[release]
    # 0.3 did not store what nop earned.
    replayed = [agent for agent, *_ in judged(repo.path / "judged")]
    assert replayed == (["nop"] * 5 if release == "0.3" else [])
    repo.ok(*command)
    assert judged(repo.path / "judged") == []
    assert digests(repo.out) == json.loads((fixture / "output.json").read_text())
    for name in LOCKS:
        assert (repo.path / name).read_bytes() == (fixture / name).read_bytes()


def test_the_next_versions_follow_from_the_lock(repo):
    restore(repo, "0.3")
    repo.add({"plain/README.md": "Second.\n", "steps/steps/b/instruction.md": "C.\n"})
    report = repo.ok("diff", "format=json").dataset
    found = [(item["task"], item["from"], item["to"]) for item in report["diff"]]
    assert found == [("plain", "1.0.1", "1.0.2"), ("steps", "1.0.0", "2.0.0")]
    assert report["versions"] == {"from": "2.0.0", "to": "3.0.0"}
