"""`doit grade` may not know, but it never contradicts a trial."""

import pytest

from support import PROJECT, VERIFIER, gym_task, needs_bwrap, write
from trial_rig import faults

pytestmark = [needs_bwrap, pytest.mark.exhaustive]

# No image is built, so this does what the `COPY . /tests/` of a separate verifier's would.
ENVIRONMENT = """from bwrap_env import BwrapEnvironment

class Copying(BwrapEnvironment):
    async def start(self, force_build):
        await super().start(force_build)
        if self.environment_dir.name == "tests":
            await self.upload_dir(self.environment_dir, "/tests")
"""
SEPARATE = """artifacts = ["{}"]
environment.workdir = "/app"
environment.env.AGENTS = "1"
"""
MODE = 'verifier.environment_mode = "separate"'
OWN = 'verifier.environment.env.OWN = "1"'
LENIENT = f"import os\n{VERIFIER.rstrip()} or not os.path.isdir('/logs/verifier')"
FIXTURE = {"tests/fixture": ""}


def needing(condition, more=(), config=""):
    """A task whose verifier passes the right answer only if `condition` holds."""
    verifier = f"import os\nhere = os.path.dirname(__file__)\n{VERIFIER.rstrip()} and {condition}"
    return gym_task({"tests/verifier.py": verifier, "task.toml": config, **dict(more)})


def separate(condition, config, artifact="/app"):
    return needing(condition, config=SEPARATE.format(artifact) + config)


BOTH_PASS = {
    "plain": gym_task({"wrong/x/answer.md": "41"}),
    "own-env": separate("'OWN' in os.environ", OWN),
    "copied-env": separate("'AGENTS' in os.environ", MODE, "/app/answer.md"),
    "set": needing("os.environ['X'] == 'host'", config="environment.env.X = '${OF_HOST}'"),
}
BOTH_FAIL = {
    "hidden": needing(
        "os.path.exists(here + '/fixture')", FIXTURE | {"tests/.harborignore": "fixture"}
    ),
    "lost": separate("True", MODE, "/app/other.md"),
    "agents-env": separate("'AGENTS' in os.environ", OWN),
    "hosts-env": needing("'OF_HOST' in os.environ"),
    "shadow": needing("hasattr(__import__('decimal'), 'Decimal')", {"tests/decimal.py": ""}),
}
ONLY_THE_TRIAL_FAILS = {
    "script": gym_task({"solution/solve.sh": "#!/bin/sh\necho 41 >answer.md"}),
    "unset": needing("True", config="verifier.env.X = '${NOT_SET_ANYWHERE}'"),
    "absent-here": needing("not os.path.exists('/tests/fixture')", FIXTURE),
}
ONLY_THE_TRIAL_PASSES = {
    "lenient-here": gym_task({"tests/verifier.py": LENIENT}),
    "helper": needing("__import__('aid').ok", {"tests/aid.py": "ok = bool(open('/tests/aid.py'))"}),
    "image-file": needing(
        "(workspace / 'data.csv').exists()",
        {"environment/Dockerfile": None, "environment/data.csv": ""},
        "environment.docker_image = 'x'",
    ),
}


def test_a_grade_never_contradicts_a_trial(repo):
    write(repo.path, {"copying.py": ENVIRONMENT})
    repo.env |= {"PYTHONPATH": str(PROJECT / "tests/helpers"), "HOME": str(repo.path.parent)}
    repo.env |= {"OF_HOST": "host"}
    repo.declare(
        "trials=Trials('copying:Copying', env=['OF_HOST']), verifier_image='python:3.12-slim'"
    )
    unknown = ONLY_THE_TRIAL_FAILS | ONLY_THE_TRIAL_PASSES
    repo.add(BOTH_PASS | BOTH_FAIL | unknown)
    graded = repo.fails("grade", "format=json")
    assert faults(graded).keys() == BOTH_FAIL.keys()
    assert graded.dataset["grades"]["passed"] == len(BOTH_PASS)
    assert sum(graded.dataset["grades"]["not_graded"].values()) == len(unknown)
    played = repo.fails("trial", "format=json")
    assert faults(played).keys() == {*BOTH_FAIL, *ONLY_THE_TRIAL_FAILS}
    assert played.dataset["trials"]["passed"] == len(BOTH_PASS | ONLY_THE_TRIAL_PASSES)
