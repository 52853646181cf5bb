"""Real Dockerfiles, built and played in Podman."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from repo import finish
from support import MANIFEST, PROJECT, VERIFIER, gym_task, needs

pytestmark = [
    pytest.mark.exhaustive,
    needs("podman"),
    pytest.mark.skipif(os.geteuid() != 0, reason="tests/in_podman needs root"),
]
IMAGE = "python:3.12-slim"
DOCKERFILE = {"environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n"}
SEPARATE = 'artifacts = ["/app/answer.md"]\n[verifier]\nenvironment_mode = "separate"\n'


@pytest.fixture
def podman(repo, tmp_path):
    """Runs a command where Podman works. Its image store is the test's own."""
    programs = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = repo.env | {
        "PATH": programs,
        "HOME": str(tmp_path),
        "PODMAN_STORE": str(tmp_path / "store"),
    }

    def run(*command):
        options = {"cwd": repo.path, "stdout": -1, "stderr": -1, "env": env}
        return finish(subprocess.Popen([PROJECT / "tests/in_podman", *command], **options), 1200)

    return run


def in_image(name, config="", **more):
    return gym_task(DOCKERFILE | {"task.toml": f'{config}[task]\nname = "org/{name}"\n', **more})


def test_the_examples_pass(repo, podman):
    shutil.copytree(PROJECT / "examples", repo.src)
    repo.declare("shared=[Shared('src/shared')], sync_digests=True, trials=Trials('podman')")
    result = podman("doit", "format=json")
    assert result.dataset["trials"] == {"played": 7, "passed": 7, "failed": 0, "not_played": {}}, (
        result
    )


def test_an_image_that_does_not_build_shows_the_builders_error(repo, podman):
    repo.declare("trials=Trials('podman')")
    broken = f"FROM {IMAGE}\nRUN echo the $((6 * 7))nd step broke >&2; false\n"
    repo.add({"a": gym_task({"environment/Dockerfile": broken})})
    result = podman("doit")
    assert result.codes == ["environment-failed"]
    assert "the 42nd step broke" in result.err


def test_harbor_reuses_regrades_and_reruns_what_the_diff_named(repo, podman):
    def play(job, *more):
        run = "harbor", "run", "-p", "out", "-a", "oracle", "-e", "podman", "-q", "-y"
        result = podman(*run, "--job-name", job, *more)
        assert result.status == 0, result
        trials = [json.loads(f.read_text()) for f in repo.path.glob(f"jobs/{job}/*/result.json")]
        return {trial["task_name"].removeprefix("org/"): trial for trial in trials}

    def rewards(trials):
        return {
            name: trial["verifier_result"]["rewards"]["reward"] for name, trial in trials.items()
        }

    repo.declare(f"lock='harbor.lock', verifier_image='{IMAGE}', sync_digests=True")
    repo.add({"same": in_image("same"), "reuse": in_image("reuse"), "rerun": in_image("rerun")})
    repo.add({"regrade": in_image("regrade", SEPARATE), "dataset.toml": MANIFEST})
    repo.ok("release")
    first = play("first")
    assert rewards(first) == dict.fromkeys(["same", "reuse", "regrade", "rerun"], 1)

    half = f"{VERIFIER}\nwhole = verify\nverify = lambda workspace: whole(workspace, {{}}) / 2\n"
    repo.add(
        {
            "reuse/README.md": "New.",
            "regrade/tests/verifier.py": half,
            "rerun/instruction.md": "New.",
        }
    )
    diff = repo.ok("diff", "format=json").dataset["diff"]
    assert {d["task"]: d["effect"] for d in diff} == {n: n for n in ("reuse", "regrade", "rerun")}
    repo.ok()
    second = play("second", "--diff", "jobs/first")
    sources = {name: trial["config"].get("source_trial") or {} for name, trial in second.items()}
    actions = {name: source.get("action", "rerun") for name, source in sources.items()}
    # Harbor makes no trial for a result that it reuses.
    assert actions == {"regrade": "regrade", "rerun": "rerun"}
    assert rewards(second) == {"regrade": 0.5, "rerun": 1}


def test_a_separate_verifier_passes_its_trials(repo, podman):
    repo.declare(f"verifier_image='{IMAGE}', trials=Trials('podman')")
    repo.add({"a": in_image("a", SEPARATE, **{"wrong/x/answer.md": "41"})})
    result = podman("doit", "format=json")
    assert result.dataset["trials"]["passed"] == 1, result
