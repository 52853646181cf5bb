"""Real Harbor trials in the bubblewrap environment, with a note of each."""

from support import PROJECT, write

# Notes each trial, fails to start on request, and holds a task named z while `hold` exists.
ENVIRONMENT = """import asyncio, os
from bwrap_env import BwrapEnvironment

class Noting(BwrapEnvironment):
    def __init__(self, *args, label="", **kwargs):
        super().__init__(*args, **kwargs)
        self.label = label

    async def start(self, force_build):
        id = self.environment_dir.parent.name
        with open("played", "a") as file:
            print(id + self.label, file=file)
        if os.path.exists(f"flaky-{id}"):
            os.remove(f"flaky-{id}")
            raise RuntimeError("no machine is free")
        while id == "z" and os.path.exists("hold"):
            open("held", "w").close()
            await asyncio.sleep(0.05)
        await super().start(force_build)
"""


def gate(repo, settings="", more=""):
    write(repo.path, {"noting.py": ENVIRONMENT})
    repo.env |= {"PYTHONPATH": str(PROJECT / "tests"), "HOME": str(repo.path.parent)}
    repo.declare(f"trials=Trials('noting:Noting', {settings}), {more}")


def played(repo):
    """The trials since the last call."""
    log = repo.path / "played"
    ids = sorted(log.read_text().split()) if log.exists() else []
    log.unlink(missing_ok=True)
    return ids


def faults(result):
    found = result.dataset["diagnostics"]
    return {p["task"]: d["code"] for d in found for p in d["places"] if d["severity"] == "error"}
