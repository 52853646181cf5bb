"""Images in real engines, with a real registry."""

import json
import shutil

import pytest

from engines import ENGINES, IMAGE, REGISTRY
from support import task, tree, write

pytestmark = pytest.mark.exhaustive
OUTSIDE = f"{REGISTRY}/outside:1"
BASES = "bases=[Base('lower', 'lower.Dockerfile', context='.'), Base('upper', 'upper/Dockerfile')]"
FILES = {
    "lower.Dockerfile": f"FROM {OUTSIDE}\nCOPY lib/word /opt/word\nWORKDIR /app\n",
    "lib/word": "hello\n",
    "upper/Dockerfile": "FROM lower\nRUN cp /opt/word /opt/upper\n",
}
TEST = "#!/bin/sh\ncmp /app/said /opt/word; echo $((! $?)) >/logs/verifier/reward.txt\n"
SEPARATE = 'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n'


def says(name, base, file, config="", **more):
    files = {
        "task.toml": f'{config}[task]\nname = "org/{name}"\n',
        "environment/Dockerfile": f"FROM {base}\n",
        "solution/solve.sh": f"#!/bin/sh\ncp {file} /app/said\n",
        "tests/test.sh": TEST,
    }
    return {name: task(files | more)}


def put_outside(rig, text):
    """Move somebody else's image under its tag, without this engine's knowing."""
    write(rig.path.parent / "outside", {"Dockerfile": f"FROM {IMAGE}\nENV OUTSIDE={text}\n"})
    rig.run(rig.name, "build", "--tag", OUTSIDE, rig.path.parent / "outside")
    rig.run(rig.name, "push", OUTSIDE)


@pytest.mark.parametrize("name", ENGINES)
def test_a_release_cannot_drift(repo, engine, name):
    images = f"Images('{REGISTRY}/bench', {BASES}, engine='{name}', verifiers=True)"
    repo.declare(f"images={images}, lock='harbor.lock', trials=Trials('{name}', on='request')")
    write(repo.path, FILES)
    verifier = {"tests/Dockerfile": "FROM lower\nCOPY . /tests\n"}
    repo.add(
        says("a", "upper", "/opt/upper") | says("b", "lower", "/opt/word", SEPARATE, **verifier)
    )
    rig = engine(name, registry=True)

    def pushed(*args):
        return rig.ok("images", "format=json", *args).dataset["images"]["built"]

    put_outside(rig, "old")
    assert pushed() == ["a", "b", "b/tests", "lower:latest", "upper:latest"]
    repo.ok("release")
    released = tree(repo.out)
    old = rig.run(name, "image", "inspect", "--format", "{{.Id}}", OUTSIDE).out.strip()
    put_outside(rig, "new")
    rig.run(name, "tag", old, OUTSIDE)
    assert pushed() == []
    repo.ok("release")
    assert tree(repo.out) == released
    shutil.copytree(repo.out, repo.path / "given-out")

    write(repo.path, {"upper/Dockerfile": FILES["upper/Dockerfile"] + "ENV EDITED=1\n"})
    assert pushed() == ["a", "upper:latest"]
    assert len(pushed("refresh=lower")) == 5
    repo.ok()
    image = (repo.out / "a/task.toml").read_text().split('docker_image = "')[1].split('"')[0]
    assert (
        rig.run(name, "run", "--rm", "--network=none", image, "printenv", "OUTSIDE").out == "new\n"
    )

    rig.empty_store()
    for source in ("src", "lib", "upper", "out"):
        shutil.rmtree(repo.path / source)
    rig.run("harbor", "run", "-p", "given-out", "-a", "oracle", "-e", name, "-q", "-y")
    trials = [json.loads(file.read_text()) for file in repo.path.glob("jobs/*/*/result.json")]
    assert [trial["verifier_result"]["rewards"] for trial in trials] == [{"reward": 1}] * 2


@pytest.mark.parametrize("name", ENGINES)
def test_a_lost_image_and_a_broken_build(repo, engine, name):
    repo.declare(f"images=Images('{REGISTRY}/bench', engine='{name}')")
    repo.add(
        says("a", IMAGE, "") | says("b", f"{IMAGE}\nRUN echo the $((6 * 7))nd broke; false", "")
    )
    rig = engine(name, registry=True)
    result = rig.fails("images")
    assert result.codes == ["image-failed"]
    assert "the 42nd broke" in result.err and "src/b/environment/Dockerfile" in result.err
    shutil.rmtree(repo.src / "b")
    rig.ok("images")
    digest = json.loads((repo.path / "images.lock").read_text().splitlines()[1])["image"].partition(
        "@"
    )[2]
    url = f"http://{REGISTRY}/v2/bench/manifests/{digest}"
    rig.run(
        repo.python,
        "-c",
        f"from urllib.request import *; urlopen(Request({url!r}, method='DELETE'))",
    )
    assert rig.fails("-a", "images").codes == ["image-lost"]


def test_trials_build_the_bases_that_they_need_and_replay_only_their_users(repo, engine):
    repo.declare(f"images=Images({BASES}), trials=Trials('docker')")
    write(
        repo.path, FILES | {"lower.Dockerfile": FILES["lower.Dockerfile"].replace(OUTSIDE, IMAGE)}
    )
    repo.add(says("a", "upper", "/opt/upper") | says("b", "lower", "/opt/word"))
    rig = engine("docker")
    assert rig.ok("format=json").dataset["played"] == ["a", "b"]
    assert rig.ok("images").out == "src: built 0 images, 2 up to date\n"
    write(repo.path, {"upper/Dockerfile": "FROM lower\nRUN echo other >/opt/upper\n"})
    result = rig.fails("format=json").dataset
    assert (result["played"], result["diagnostics"][0]["code"]) == (["a"], "oracle-failed")
