"""Real engines and a real registry tell us which image a tag names."""

import json

import pytest

from engines import ENGINES, IMAGE, REGISTRY
from support import gym_task, write
from trial_rig import PRETENCE, played

pytestmark = pytest.mark.exhaustive

TAG = f"{REGISTRY}/base:1"
ASK = """import json, sys
from harbor_publisher.images.engine import Engine
engine = Engine(sys.argv[1], "", "")
print(json.dumps([engine.local_digests(sys.argv[2]), engine.registry_digests(sys.argv[2])]))
"""


@pytest.mark.parametrize("name", ENGINES)
def test_a_pulled_image_shares_a_digest_with_the_registry_until_the_tag_moves(engine, name):
    rig = engine(name, registry=True)

    def ask():
        return [set(found) for found in json.loads(rig.run(rig.python, "-c", ASK, name, TAG).out)]

    def push(label):
        (rig.path / "Dockerfile").write_text(f"FROM {IMAGE}\nLABEL version={label}\n")
        rig.run(name, "build", "--tag", TAG, ".")
        rig.run(name, "push", TAG)
        rig.run(name, "rmi", TAG)

    assert ask() == [set(), set()]
    push(1)
    local, first = ask()
    assert first and not local
    rig.run(name, "pull", TAG)
    pulled, _ = ask()
    assert pulled & first
    push(2)
    _, second = ask()
    assert second and not second & (pulled | first)


def test_docker_plays_the_example_and_plays_again_when_the_base_is_another(repo, engine):
    repo.declare("trials=Trials()")
    dockerfile = "FROM base:1\nWORKDIR /app\n"
    files = {"instruction.md": "Write answer.md:\n```\n42\n```\n"}
    repo.add({"a": gym_task(files | {"environment/Dockerfile": dockerfile})})
    rig = engine("docker")
    rig.run("docker", "tag", IMAGE, "base:1")
    assert rig.ok("trial").codes == ["example-passes"]
    assert rig.ok("trial", "format=json").dataset["played"] == []
    (rig.path / "Dockerfile").write_text(f"FROM {IMAGE}\nLABEL version=2\n")
    rig.run("docker", "build", "--tag", "base:1", ".")
    assert "the image base:1 changed" in rig.doit("info", "trial:src").out


@pytest.mark.parametrize("name", ENGINES)
def test_a_local_base_is_built_again_when_the_image_below_it_is_another(repo, engine, name):
    images = f"Images(bases=[Base('ours', 'ours/Dockerfile')], engine={name!r})"
    repo.declare(f"trials=Trials({name!r}), images={images}", PRETENCE)
    write(repo.path, {"ours/Dockerfile": "FROM below:1\n"})
    repo.add({"a": gym_task({"environment/Dockerfile": "FROM ours\n"})})
    rig = engine(name)
    for version in "12":
        (rig.path / "Dockerfile").write_text(f"FROM {IMAGE}\nLABEL version={version}\n")
        rig.run(name, "build", "--tag", "below:1", ".")
        rig.ok("trial")
        assert len(played(repo)) == 2
        shown = rig.run(name, "image", "inspect", "--format", "{{.Config.Labels.version}}", "ours")
        assert shown.out.strip() == version
