"""Real Harbor trials in the bubblewrap environment, with a note of each."""

import sys

from support import PROJECT, gym_task, write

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
    # Another Python may have another checkout installed.
    folders = ["tests/helpers", *([] if repo.python == sys.executable else ["rules", "publisher"])]
    path = ":".join(str(PROJECT / folder) for folder in folders)
    repo.env |= {"PYTHONPATH": path, "HOME": str(repo.path.parent)}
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


# In place of `harbor run`: a solution that holds "42" scores 1, unless `fate-<id>` lists what comes
# next for the oracle: a reward, an error's name, or "kill". `nop-<id>` does the same for nop.
PRETENCE = """
import json, os, pathlib
from harbor_publisher.harbor.job import Job

def launch(job, arguments, log, tick):
    agent = arguments[arguments.index("--agent") + 1]
    with open("started", "a") as file:
        print(*arguments, file=file)
    for link in sorted(job._links.iterdir()):
        id, fates = link.resolve().name, pathlib.Path(f"fate-{link.resolve().name}")
        files = [link / "solution/solve.sh", link / "solution/example.txt"]
        solution = "".join(file.read_text() for file in files if file.exists())
        fate = int(agent == "oracle" and "42" in solution)
        fates = fates if agent == "oracle" else pathlib.Path(f"nop-{id}")
        if fates.exists() and (listed := fates.read_text().split()):
            fate = listed.pop(0)
            fates.write_text(" ".join(listed))
        if fate == "kill":
            os.kill(os.getpid(), 9)
        with open("played", "a") as file:
            print(id, file=file)
        result = {"config": {"task": {"path": str(link)}}}
        if str(fate)[0].isdigit():
            result["verifier_result"] = {"rewards": {"reward": float(fate)}}
        else:
            result["exception_info"] = {"exception_type": fate, "exception_message": ""}
        (folder := job._folder / f"{id}__{link.name}").mkdir(parents=True)
        (folder / "result.json").write_text(json.dumps(result, ensure_ascii=False))
        os.utime(folder / "result.json", (0, 0))  # A result that is very new is not read yet.
        tick()
    return True

Job._launch = launch
"""


def pretend(repo, settings="", more="", code=""):
    """Trials that start no Harbor, for tests of all that is around it."""
    repo.declare(f"trials=Trials('noting:Noting', {settings}), {more}", PRETENCE + code)


def pretend_twice(repo):
    """Two datasets of one source, x and y."""
    both = (f"Dataset('src', '{name}', '{name}', trials=Trials('noting:Noting'))" for name in "xy")
    repo.dodo(f"task_publish = harbor_rules({', '.join(both)})\n{PRETENCE}")


def fate(repo, id, fates):
    write(repo.path, {f"fate-{id}": fates})


def solved(*ids, more=()):
    """Tasks that differ in what a trial sees, so that none shares the verdicts of another."""
    return {id: gym_task({"instruction.md": f"Do {id}.\n", **dict(more)}) for id in ids}
