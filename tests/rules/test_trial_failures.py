"""A failed trial gives Harbor's own reason, and names the setting that would let it pass."""

import pytest

from support import needs_bwrap, task
from trial_rig import fate, gate, pretend, solved

JSON = "echo '%s' >/logs/verifier/reward.json"
CASES = {
    "text": (JSON % '{"reward": 1, "why": "good"}', "true", "reward 'good'", "nothing but numbers"),
    "list": (JSON % '{"reward": [1, 0]}', "true", "reward [1, 0]", "nothing but numbers"),
    "bare": (JSON % "1", "true", "valid dictionary", "nothing but numbers"),
    "slow-tests": ("sleep 60", "true", "after 2.0 seconds", "[verifier].timeout_sec"),
    "slow-oracle": (JSON % '{"reward": 0}', "sleep 60", "after 3.0 seconds", "[agent].timeout_sec"),
}


@pytest.mark.exhaustive
@needs_bwrap
def test_harbors_reason_is_shown(repo):
    gate(repo)
    for id, (tests, solution, _, _) in CASES.items():
        limit = {"slow-tests": "verifier.timeout_sec = 2", "slow-oracle": "agent.timeout_sec = 3"}
        scripts = {"tests/test.sh": tests, "solution/solve.sh": solution}
        files = {path: f"#!/bin/sh\n{script}\n" for path, script in scripts.items()}
        repo.add({id: task(files | {"task.toml": limit.get(id, "")})})
    found = {
        place["task"]: (cause["code"], place["detail"], cause["help"])
        for cause in repo.fails("trial", "format=json").dataset["diagnostics"]
        for place in cause["places"]
        if cause["severity"] == "error"
    }
    for id, (_, _, reason, help) in CASES.items():
        assert found[id][0] == ("oracle-failed" if id == "slow-oracle" else "no-reward")
        assert reason in found[id][1] and help in found[id][2], found[id]
    assert "in JSON file verifier/reward.json\n" in found["text"][1]


def test_an_oracle_with_part_of_the_reward_is_told_the_setting(repo):
    pretend(repo)
    repo.add(solved("a", "b"))
    fate(repo, "a", f"{2 / 3} {2 / 3}")
    fate(repo, "b", "0")
    said = repo.fails("trial").err
    assert said.count("Trials(") == 1
    pretend(repo, said.split("Trials(")[1].split(")")[0])
    repo.ok("trial")
