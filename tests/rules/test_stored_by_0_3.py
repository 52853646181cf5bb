"""What release 0.3 stored still opens: no version moves, and nothing is played or built again."""

import json
import shutil

import pytest

from quick_trials import INSTALL, judged
from support import PROJECT, digests

FIXTURE = PROJECT / "tests/fixtures/0.3"
LOCKS = ("harbor.lock", "images.lock")


@pytest.fixture
def repo(repo):
    shutil.copytree(FIXTURE / "project", repo.path, dirs_exist_ok=True)
    for name in LOCKS:
        shutil.copy(FIXTURE / name, repo.path)
    repo.dodo((FIXTURE / "project/dodo.py").read_text() + INSTALL)
    repo.env["JUDGED"] = str(repo.path / "judged")
    return repo


def assert_nothing_moved(repo, report):
    assert (report["diff"], report["played"], report["trials"]["passed"]) == ([], [], 5)
    assert (report["images"]["built"], report["pins"]) == ([], {"pinned": 5})
    assert judged(repo.path / "judged") == []
    assert digests(repo.out) == json.loads((FIXTURE / "output.json").read_text())
    for name in LOCKS:
        assert (repo.path / name).read_bytes() == (FIXTURE / name).read_bytes()


def test_the_locks_and_a_file_of_passes(repo):
    shutil.copytree(FIXTURE / "passes", repo.path / "passes")
    report = repo.ok("images", "release", "passes=passes", "format=json").dataset
    assert_nothing_moved(repo, report)


def test_the_locks_and_the_state(repo):
    shutil.copy(FIXTURE / "state.sqlite", repo.path / ".doit.db.harbor")
    never_load = "import harbor.models.task.task as module; module.Task = None"
    report = repo.ok("images", "release", "format=json", before=never_load).dataset
    assert_nothing_moved(repo, report)


def test_the_next_versions_follow_from_the_lock(repo):
    repo.add({"plain/README.md": "Second.\n", "steps/steps/b/instruction.md": "C.\n"})
    report = repo.ok("diff", "format=json").dataset
    found = [(item["task"], item["from"], item["to"]) for item in report["diff"]]
    assert found == [("plain", "1.0.1", "1.0.2"), ("steps", "1.0.0", "2.0.0")]
    assert report["versions"] == {"from": "2.0.0", "to": "3.0.0"}
