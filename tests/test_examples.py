"""The published examples get the right rewards from a plain `harbor run`."""

import json
import sys
from pathlib import Path

import pytest

from support import PROJECT, gym_task, names, needs_bwrap


@needs_bwrap
@pytest.mark.exhaustive
@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_rewards(repo, agent, reward):
    repo.ok("-f", PROJECT / "dodo.py", "--db-file", repo.path / "db", f"output={repo.out}")
    harbor = Path(sys.executable).with_name("harbor"), "run", "--quiet", "--path", "out"
    env = {"PYTHONPATH": str(PROJECT / "tests/helpers"), "HOME": str(repo.path)}
    repo.run(*harbor, "--agent", agent, "--env", "bwrap_env:BwrapEnvironment", env=env)
    trials = [json.loads(file.read_text()) for file in repo.path.glob("jobs/*/*/result.json")]
    rewards = {t["task_name"]: t["verifier_result"]["rewards"] for t in trials}
    ids = set(names(repo.out)) - {"dataset.toml"}
    assert len(ids) == 9
    assert rewards == {f"examples/{id}": {"reward": reward} for id in ids}


def test_the_examples_give_no_warning(repo):
    args = "-f", PROJECT / "dodo.py", "--db-file", repo.path / "db", f"output={repo.out}"
    assert repo.ok(*args, "strict=1").err == ""


def test_a_separate_python_verifier_is_advised_to_take_a_folder_as_the_example_does(repo):
    repo.declare("verifier_image='python:3.12-slim'")
    config = "[verifier]\nenvironment_mode = 'separate'\n[environment]\nworkdir = '/work'\n"
    repo.add({"a": gym_task({"task.toml": config})})
    assert 'help: add artifacts = ["/work"] at the top' in repo.fails().err
