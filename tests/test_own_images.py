"""A release refuses an image that only this machine has. The engines and the registry are real."""

import pytest

from engines import ENGINES, IMAGE, REGISTRY
from support import gym_task, write
from trial_rig import PRETENCE, played

pytestmark = pytest.mark.exhaustive

TAG = f"{REGISTRY}/ours:1"


@pytest.mark.parametrize("name", ENGINES)
def test_an_undeclared_image_is_refused_until_users_can_get_it(repo, engine, name):
    def declare(on):
        repo.declare(f"lock='harbor.lock', org='o', trials=Trials({name!r}, on={on!r})", PRETENCE)

    repo.add({"a": gym_task({"environment/Dockerfile": f"FROM {TAG}\n"})})
    # The rig's base image was never pulled either, but its registry gives no answer.
    repo.add({"b": gym_task({"environment/Dockerfile": f"FROM {IMAGE}\n"})})
    write(repo.path, {"Dockerfile": f"FROM {IMAGE}\nLABEL ours=1\n"})
    rig = engine(name, registry=True)
    rig.run(name, "build", "--tag", TAG, ".")
    declare("release")
    result = rig.fails("release")
    assert (result.codes, played(repo)) == (["local-image"], [])
    assert f'bases=[Base("{TAG}", ' in result.err and "(task b)" not in result.err
    rig.run(name, "push", TAG)
    rig.ok("release")
