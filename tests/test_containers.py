"""Real Dockerfiles, built and played in Podman and Docker; and the rigs that hold those engines."""

import json
import os
import shutil

import pytest

from engines import ENGINES, IMAGE, REGISTRY, TOOLS
from repo import finish
from support import LOCK, MANIFEST, PROJECT, VERIFIER, gym_task, write

pytestmark = pytest.mark.exhaustive
DOCKERFILE = {"environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n"}
SEPARATE = 'artifacts = ["/app/answer.md"]\n[verifier]\nenvironment_mode = "separate"\n'


@pytest.fixture
def podman(engine):
    return engine("podman")


def in_image(name, config="", **more):
    return gym_task(DOCKERFILE | {"task.toml": f'{config}[task]\nname = "org/{name}"\n', **more})


@pytest.mark.parametrize("name", ENGINES)
def test_the_examples_pass(repo, engine, name):
    """A container takes seconds, so the template plays one row here. test_trials.py plays all."""
    shutil.copytree(PROJECT / "examples", repo.src)
    settings = "shared=[Shared('src/shared')], sync_digests=True, select=['!add', '!multiply']"
    repo.declare(f"{settings}, trials=Trials('{name}')")
    trials = engine(name).ok("format=json").dataset["trials"]
    assert trials == {"played": 7, "passed": 7, "failed": 0, "not_played": {}}


def test_a_task_passes_on_a_docker_host_over_ssh(repo, engine):
    repo.declare("trials=Trials('docker')")
    repo.add({"a": in_image("a")})
    docker = engine("docker", ssh=True)
    assert docker.env["DOCKER_HOST"].startswith("ssh://")
    assert docker.ok("format=json").dataset["trials"]["passed"] == 1


@pytest.mark.parametrize("name", ENGINES)
def test_an_image_that_does_not_build_shows_the_builders_error(repo, engine, name):
    repo.declare(f"trials=Trials('{name}')")
    broken = f"FROM {IMAGE}\nRUN echo the $((6 * 7))nd step broke >&2; false\n"
    repo.add({"a": gym_task({"environment/Dockerfile": broken})})
    result = engine(name).fails()
    assert result.codes == ["environment-failed"]
    assert "the 42nd step broke" in result.err


def test_harbor_reuses_regrades_and_reruns_what_the_diff_named(repo, podman):
    def play(job, *more):
        run = "harbor", "run", "-p", "out", "-a", "oracle", "-e", "podman", "-q", "-y"
        podman.run(*run, "--job-name", job, *more)
        trials = [json.loads(f.read_text()) for f in repo.path.glob(f"jobs/{job}/*/result.json")]
        return {trial["task_name"].removeprefix("org/"): trial for trial in trials}

    def rewards(trials):
        return {
            name: trial["verifier_result"]["rewards"]["reward"] for name, trial in trials.items()
        }

    repo.declare(f"{LOCK}, verifier_image='{IMAGE}', sync_digests=True")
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
    repo.ok("release")
    second = play("second", "--diff", "jobs/first")
    sources = {name: trial["config"].get("source_trial") or {} for name, trial in second.items()}
    actions = {name: source.get("action", "rerun") for name, source in sources.items()}
    # Harbor makes no trial for a result that it reuses.
    assert actions == {"regrade": "regrade", "rerun": "rerun"}
    assert rewards(second) == {"regrade": 0.5, "rerun": 1}


def test_a_separate_verifier_passes_its_trials(repo, podman):
    repo.declare(f"verifier_image='{IMAGE}', trials=Trials('podman')")
    repo.add({"a": in_image("a", SEPARATE, **{"wrong/x/answer.md": "41"})})
    result = podman.ok("format=json")
    assert result.dataset["trials"]["passed"] == 1, result


@pytest.mark.parametrize("name", ENGINES)
def test_a_rigs_store_can_be_emptied_and_its_registry_stays(repo, engine, name):
    rig, image = engine(name, registry=True), f"{REGISTRY}/tested:1"
    steps = f"FROM {IMAGE}\nCOPY test_a.py .\nRUN pytest test_a.py && python3 -m pytest test_a.py\n"
    write(repo.path, {"image/Dockerfile": steps, "image/test_a.py": "def test_a(): assert 1"})
    assert rig.images() == [IMAGE]
    rig.run(name, "build", "--tag", image, "image")
    rig.run(name, "push", image)
    assert rig.images() == [image, IMAGE]
    rig.empty_store()
    assert rig.images() == [IMAGE]
    rig.run(name, "pull", image)
    assert rig.images() == [image, IMAGE]


@pytest.mark.parametrize("name", ENGINES)
def test_outside_a_rig_a_client_finds_no_engine(repo, tmp_path, name):
    nowhere = f"{tmp_path}/none.sock"
    for env in (os.environ, repo.env):
        assert env["DOCKER_HOST"] == env["CONTAINER_HOST"] == f"unix://{nowhere}"
    if not (client := shutil.which(name) or shutil.which(name, path=TOOLS / "client/bin")):
        pytest.skip(f"needs {name}: see .ci/run")
    result = finish(repo.spawn(client, "images"))
    assert result.status != 0
    assert nowhere in result.err
