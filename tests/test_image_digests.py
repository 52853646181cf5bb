"""Real engines and a real registry tell us which image a tag names."""

import json

import pytest

from engines import ENGINES, IMAGE
from rig_registry import TAG, Downloads, push_index
from support import gym_task, write
from trial_rig import PRETENCE, played, solved

pytestmark = pytest.mark.exhaustive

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


@pytest.mark.parametrize("name", ENGINES)
def test_a_fresh_runner_replays_only_when_its_own_platforms_image_moves(repo, engine, name):
    repo.declare(f"trials=Trials({name!r})", PRETENCE)
    repo.add(solved("a", "b", more={"environment/Dockerfile": f"FROM {TAG}\n"}))
    rig = engine(name, registry=True)
    downloads = Downloads(rig)
    own = rig.run(
        name, "image", "inspect", "--format", "linux/{{.Architecture}}", IMAGE
    ).out.strip()

    def after_push(ours, riscv, *variables):
        """Count the trials and the manifests that a run with no state costs."""
        push_index(rig, {"linux/riscv64": riscv, own: ours, "linux/s390x": "1"})
        (repo.path / ".doit.db.harbor").unlink(missing_ok=True)
        downloads()
        rig.ok("trial", "passes=passes", *variables)
        return len(played(repo)), downloads()

    look_up = 1 if name == "docker" else 2  # Podman reads the index and one image.
    assert after_push("1", "1") == (4, 2)
    assert after_push("1", "2") == (0, look_up)
    assert after_push("2", "2", "shard=1/2") == (2, 2)
    assert after_push("2", "2", "shard=2/2") == (2, 2)

    # A machine that has pulled the image shares its passes with one that has not, both ways.
    push_index(rig, {own: "2", "linux/riscv64": "3"})
    rig.run(name, "pull", TAG)
    repo.add(solved("c", more={"environment/Dockerfile": f"FROM {TAG}\n"}))
    assert after_push("2", "4") == (2, 0)
    rig.run(name, "rmi", TAG)
    assert after_push("2", "5") == (0, 2)

    if name == "docker":
        repo.add(
            solved("d", more={"environment/Dockerfile": f"FROM --platform=linux/riscv64 {TAG}"})
        )
        assert after_push("2", "5", "only=d") == (2, 1)
        assert after_push("2", "6", "only=d") == (2, 1)


def test_a_pass_that_has_only_the_digest_of_the_index_stays_valid(repo, engine):
    """Release 0.4 stored no other."""
    index_alone = """
from harbor_publisher.images.engine import Engine
ask = Engine.registry_digests
Engine.registry_digests = lambda *arguments: ask(*arguments)[:1]
"""
    repo.add(solved("a", more={"environment/Dockerfile": f"FROM {TAG}\n"}))
    rig = engine("docker", registry=True)
    push_index(rig, {"linux/amd64": "1", "linux/arm64/v8": "1"})
    for code, trials in ((index_alone, 2), ("", 0)):
        repo.declare("trials=Trials()", PRETENCE + code)
        rig.ok("trial", "passes=passes")
        assert len(played(repo)) == trials


def test_docker_plays_the_example_and_plays_again_when_the_base_is_another(repo, engine):
    repo.declare("trials=Trials()")
    dockerfile = "FROM base:1\nWORKDIR /app\n"
    files = {"instruction.md": "Write answer.md:\n```\n42\n```\n"}
    repo.add({"a": gym_task(files | {"environment/Dockerfile": dockerfile})})
    rig = engine("docker")
    rig.run("docker", "tag", IMAGE, "base:1")
    assert rig.fails("trial").codes == ["example-passes"]
    assert rig.fails("trial", "format=json").dataset["played"] == []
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
