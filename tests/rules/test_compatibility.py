"""What a release stored opens whole: each test runs that release's own code, out of git."""

import subprocess

import pytest

from repo import finish
from support import (
    MANIFEST,
    PROJECT,
    gym_task,
    identities,
    needs_bwrap,
    task,
    template,
    tree,
    write,
)
from trial_rig import gate, played

RELEASES = ["f6b43dc"]
TESTED = "#!/bin/sh\ntest -f answer.md; echo $((! $?)) >/logs/verifier/reward.txt\n"
PLAIN = {"tests/test.sh": TESTED, "solution/answer.md": "42"}
OWN_TASK = """
import doit
def task_own():
    action = f"echo {doit.get_var('only', '')} >>own.log"
    return {"actions": [action], "file_dep": ["dodo.py"], "task_dep": ["publish:src"]}
"""


@pytest.fixture(params=RELEASES)
def release(request, repo):
    """Runs doit with the code of a release."""
    folder = repo.path.parent / "release"
    archive = subprocess.run(["git", "-C", PROJECT, "archive", request.param], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    path = f"{folder}/rules:{folder}/publisher:{PROJECT}/tests"

    def run(*args):
        dodo = repo.path / "dodo.py"
        dodo.write_text(dodo.read_text().replace("Shared, ", ""))
        result = finish(repo.start(*args, env={"PYTHONPATH": path}))
        assert result.status == 0, result
        assert b"harbor-1:" in (repo.path / ".doit.db.harbor").read_bytes()

    return run


def test_an_output_a_state_and_a_dodo_file(repo, release):
    settings = "'src', exclude=['x/'], extra_files=['NOTES'], sync_digests=True, strict=True"
    repo.declare(f"{settings}, silence=['private-file'], after=[], trials=None", OWN_TASK)
    plain = {"tests/x.template": "{{ y }}", "tests/.env": "", **PLAIN}
    rows = template({"tests/verifier.py": None, "tests/test.sh": TESTED})
    repo.add({"a": task(plain, "org/a"), "t": rows, "dataset.toml": MANIFEST, "NOTES": ""})
    release("own", "only=mine")
    before = tree(repo.out), identities(repo.out), identities(repo.path / ".out.publish")["stamp"]
    assert repo.ok("status").err == ""
    assert not repo.ok("own", "only=mine", "format=json").dataset["published"]
    after = tree(repo.out), identities(repo.out), identities(repo.path / ".out.publish")["stamp"]
    assert after == before
    assert (repo.path / "own.log").read_text() == "mine\n"
    write(repo.out, {"notes": "mine"})
    repo.ok("clean")
    assert list(tree(repo.out)) == [".", "notes"]


@needs_bwrap
@pytest.mark.exhaustive
def test_no_task_whose_bytes_are_unchanged_is_played_again(repo, release):
    gate(repo)
    repo.add({"a": task(PLAIN), "b": task(PLAIN | {"instruction.md": "B."}), "shim": gym_task()})
    release()
    assert len(played(repo)) == 6
    before = tree(repo.out)
    repo.add({"b/instruction.md": "New."})
    repo.ok()
    changed = {path.split("/")[0] for path, item in tree(repo.out).items() if before[path] != item}
    assert set(played(repo)) == changed
    assert "a" not in changed
    repo.ok()
    assert played(repo) == []


@needs_bwrap
@pytest.mark.exhaustive
def test_its_passes_count_in_a_clone_with_another_umask(repo, release):
    gate(repo)
    repo.add({"a": task(PLAIN)})
    release()
    clone = repo.clone("noting.py", umask=0o002)
    assert clone.ok("format=json").dataset["trials"]["passed"] == 1
    assert played(clone) == []
