"""Real engines and a real registry tell us which image a tag names."""

import json

import pytest

from engines import ENGINES, IMAGE, REGISTRY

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
