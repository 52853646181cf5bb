"""Time whole `doit publish` processes, with Harbor's check on. docs/performance.md has results.

scripts/dev python scripts/benchmark.py tasks 1000 10000
scripts/dev python scripts/benchmark.py layered 1000 10000
scripts/dev python scripts/benchmark.py branch 1000
scripts/dev python scripts/benchmark.py rows 10000 100000
scripts/dev python scripts/benchmark.py file 2
scripts/dev python scripts/benchmark.py grade 1320 --template FOLDER
scripts/dev python scripts/benchmark.py trials 200 --template FOLDER
scripts/dev python scripts/benchmark.py shards 200 --template FOLDER
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

DOIT = [sys.executable, "-m", "doit"]
DODO = """from doit_harbor import *
settings = dict(sync_digests=True, silence=["mixed-up-file"], {settings})
task_publish = harbor_rules(Dataset("source", "output", **settings))
"""
MANIFEST = {"source/dataset.toml": '[dataset]\nname = "bench/all"\n'}
STATE, DOCKERFILE = ".doit.db.harbor", "environment/Dockerfile"
AGAINST = {
    "first publish": ["loader alone", "baseline"],
    "fresh clone": ["baseline"],
    "nothing changed": ["baseline", "floor"],
    "one task edited": ["nothing changed"],
    "ten tasks edited": ["nothing changed"],
    "preview of one task": ["nothing changed"],
    "no-op, images, passes": ["nothing changed"],
}
SHARDS = 4
ENVIRONMENT = "bwrap_env:BwrapEnvironment"
# A process inherits the peak memory of the one that starts it, so a small one has to start it.
STOPWATCH = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""
FLOOR = """import doit, os
def task_floor():
    for path in open("paths", "rb").read().split(b"\\n"):
        os.lstat(path)
    return {"actions": None}
doit.run(globals())
"""
LOADER = """import multiprocessing, os, pathlib
from harbor.models.task.task import Task
def load(folder):
    Task(folder)
with multiprocessing.get_context("fork").Pool(os.cpu_count()) as pool:
    pool.map(load, list(pathlib.Path("output").glob("task-*")))
"""
VERIFIER = """from nemo_gym.verifiers import numeric_match
from nemo_gym.verifiers.files import read_text

def verify(workspace, task_data):
    return numeric_match(read_text(workspace, "answer.md"), task_data["answer"])
"""
STAND_INS = """import json, sys
from doit.__main__ import main
from harbor_publisher.images import building, engine
from harbor_publisher.proof import trials
pushed = []
def record(path, line):
    pushed.append(line)
    with open(path, "a") as file:
        file.write('{"format": 1}\\n' * (line is pushed[0]) + json.dumps(line._asdict()) + "\\n")
def play(self):
    for case in self._proof.due():
        self._proof.take(case, None, 0.0, lambda verdict: None)
engine.Engine.__init__ = engine.Engine.abandon_builds = lambda *_: None
engine.Engine.push = lambda self, build, repository, key, _: f"{repository}@sha256:{key:0<64}"
building.record_push, trials.Trials.play = record, play
main()
"""
MODEL = """import pydantic
class TaskData(pydantic.BaseModel):
    question: str
    answer: int
"""
WORDS = ("ledger", "invoice", "total", "the", "of", "each", "account", "balance", "sum", "row")


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def measure(command: list[str], folder: Path) -> Measure:
    # As users have it: with bytecode, and with output that is buffered.
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    env["HARBOR_TELEMETRY"] = "off"
    os.sync()
    time.sleep(0.1)
    timed = [sys.executable, "-I", "-S", "-c", STOPWATCH, *command]
    done = subprocess.run(timed, cwd=folder, env=env, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{command} failed")
    seconds, peak = map(float, done.stdout.split())
    return Measure(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def from_nothing(command: list[str], folder: Path, *made: str) -> Measure:
    # Moved, not deleted: ext4 is slow to make files just after many were deleted.
    aside = Path(tempfile.mkdtemp(dir=folder))
    for name in (name for name in made if (folder / name).exists()):
        (folder / name).rename(aside / name)
    return measure(command, folder)


def first_publish(folder: Path) -> Measure:
    return from_nothing([*DOIT, "publish"], folder, "output", ".output.publish", STATE)


def fresh_clone(folder: Path) -> Measure:
    """As in CI: the same files in a new place, the state restored, and no output."""
    clone = tempfile.mkdtemp(dir=folder)
    kept = ("dodo.py", "source", "shared", "harbor.lock", STATE)
    subprocess.run(["cp", "-R", *(folder / n for n in kept if (folder / n).exists()), clone])
    track(Path(clone))
    return measure([*DOIT, "publish"], Path(clone))


def medians(runs: int, cases: Mapping[str, Callable[[], Measure]]) -> dict[str, Measure]:
    """The cases take turns, so that a slow spell of the machine hits them all."""
    rounds = [{name: case() for name, case in cases.items()} for _ in range(runs)]
    return {
        name: Measure(
            statistics.median(found[name].seconds for found in rounds),
            max(found[name].megabytes for found in rounds),
        )
        for name in cases
    }


def prose(seed: int, size: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=size // 6)) + "\n"


def write(folder: Path, files: dict[str, str]) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def track(folder: Path) -> None:
    """A build asks git about its files, so the source is in a repository, as a user's is."""
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    subprocess.run(["git", "add", "source"], cwd=folder, check=True)


def task_files(number: int) -> dict[str, str]:
    """Eight files, of about 10 kB in all."""
    return {
        "task.toml": f'[task]\nname = "bench/task-{number}"\n\n[environment]\nworkdir = "/app"\n',
        "instruction.md": prose(number, 2000),
        "task_data.json": json.dumps({"answer": number}),
        DOCKERFILE: "FROM python:3.12-slim\nCOPY input.txt /app/\n",
        "environment/input.txt": prose(number + 1, 5000),
        "tests/verifier.py": f"{VERIFIER}# task {number}\n",
        "tests/fixture.txt": prose(number + 2, 2500),
        "solution/answer.md": f"{number}\n",
    }


def baseline(folder: Path) -> None:
    """As Gym publishes: copy each task with its generated files, load it, rename the whole."""
    from harbor.models.task.task import Task

    from harbor_publisher import answer_solve_script
    from harbor_publisher.plan.shim import shim

    for source in sorted((folder / "source").glob("task-*")):
        task = folder / "copying" / source.name
        shutil.copytree(source, task, ignore=lambda *_: ["task_data.json"])
        if (folder / "shared").exists():
            shutil.copytree(folder / "shared/environment", task / "environment", dirs_exist_ok=True)
        fields = json.loads((source / "task_data.json").read_bytes())
        for path, entry in shim("verifier.py", "/app", fields, "").items():
            (task / path).mkdir() if entry.data is None else (task / path).write_bytes(entry.data)
        answer = (source / "solution/answer.md").read_text()
        (task / "solution/solve.sh").write_text(answer_solve_script(answer))
        Task(task)
    (folder / "copying").rename(folder / "baseline")


def with_images_and_verdicts(folder: Path) -> Path:
    """A published copy in which each task is pinned, stands on a base, and has three passes.

    The engine and the trials are stand-ins, since only a later run with nothing to do is timed.
    """
    copy = folder / "proven"
    shutil.copytree(folder / "source", copy / "source")
    for task in (copy / "source").glob("task-*"):
        write(task, {"wrong/empty/answer.md": "", DOCKERFILE: "FROM base\nCOPY input.txt /app/\n"})
    settings = 'trials=Trials(), images=Images("registry.test/all", bases=[Base("base", "base/D")])'
    write(copy, {"dodo.py": DODO.format(settings=settings), "base/D": "FROM python:3.12-slim\n"})
    track(copy)
    measure([sys.executable, "-c", STAND_INS, "images", "publish"], copy)
    return copy


def make_tasks(folder: Path, size: int, layered: bool) -> None:
    """If `layered`, the Dockerfile and a key are in a shared layer, and there is a lock."""
    for number in range(size):
        files = task_files(number)
        dockerfile = {DOCKERFILE: files.pop(DOCKERFILE)}
        write(folder / f"source/task-{number}", files if layered else files | dockerfile)
    if layered:
        write(folder / "shared", dockerfile | {"task.toml": "[agent]\ntimeout_sec = 300\n"})
        settings = 'shared=[Shared("shared")], lock="harbor.lock", trials=Trials(on="request")'
        write(folder, {"dodo.py": DODO.format(settings=settings)})


def bench_tasks(folder: Path, size: int, runs: int, layered: bool = False) -> None:
    make_tasks(folder, size, layered)
    track(folder)
    chance = random.Random(0)

    def edited(tasks: int) -> Measure:
        for number in chance.sample(range(size), tasks):
            with open(folder / f"source/task-{number}/instruction.md", "a") as file:
                file.write("Edited.\n")
        return measure([*DOIT, "publish"], folder)

    like_gym = [sys.executable, os.path.abspath(__file__), "baseline"]
    slow = {
        "baseline": lambda: from_nothing(like_gym, folder, "baseline"),
        "first publish": lambda: first_publish(folder),
        "loader alone": lambda: measure([sys.executable, "-c", LOADER], folder),
        "fresh clone": lambda: fresh_clone(folder),
    }
    results = medians(max(1, runs // 3), slow)
    if layered:
        measure([*DOIT, "release"], folder)
        edited(0)  # Each task is compared with its new line in the lock, once.
    paths = [p for top in ("source", "output") for p in (folder / top).rglob("*")]
    listed = "\n".join(str(path.relative_to(folder)) for path in paths)
    write(folder, {"floor.py": FLOOR, "paths": listed})
    quick = {
        "nothing changed": lambda: edited(0),
        "floor": lambda: measure([sys.executable, "floor.py"], folder),
        "one task edited": lambda: edited(1),
        "ten tasks edited": lambda: edited(10),
        "preview of one task": lambda: measure([*DOIT, "preview", "only=task-0"], folder),
    }
    if not layered:
        proven = with_images_and_verdicts(folder)
        quick["no-op, images, passes"] = lambda: measure([*DOIT, "publish"], proven)
    results |= medians(runs, quick)
    for name, result in results.items():
        ratios = (
            f"{result.seconds / results[other].seconds:.3f} of {other}"
            for other in AGAINST.get(name, ())
        )
        show(f"{size:,} tasks: {name}", result, ", ".join(ratios))


def bench_branch(folder: Path, size: int, runs: int) -> None:
    """As for a pull request: a fresh clone, with no state and no passes, and one task edited."""
    make_tasks(folder, size, layered=False)
    shutil.copy(Path(__file__).parent.parent / "tests/helpers/bwrap_env.py", folder)
    write(folder, {"dodo.py": DODO.format(settings=f"trials=Trials({ENVIRONMENT!r})")})

    def git(*arguments: str) -> None:
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        subprocess.run(["git", *author, *arguments], cwd=folder, check=True)

    track(folder)
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    write(folder, {"source/task-0/instruction.md": "Edited.\n"})
    git("commit", "--quiet", "--all", "--message", "Edit")
    git("clone", "--quiet", ".", clone := str(folder / "clone"))

    def alone(*arguments: str) -> Measure:
        return from_nothing([*DOIT, *arguments], Path(clone), ".output.publish", STATE)

    commands = "check", "diff against=HEAD~1", "trial against=HEAD~1"
    results = medians(max(1, runs // 3), {one: partial(alone, *one.split()) for one in commands})
    for name, result in results.items():
        ratio = result.seconds / results["check"].seconds
        show(f"{size:,} tasks: {name}", result, f"{ratio:.2f} of check")
    report = subprocess.check_output([*DOIT, "trial", "format=json", "against=HEAD~1"], cwd=clone)
    [dataset] = json.loads(report)["datasets"]
    print(f"tasks with a trial: {', '.join(dataset['trial_rewards'])}")


def make_template(folder: Path, size: int, template: Path | None) -> None:
    if template:
        shutil.copytree(template, folder / "source", dirs_exist_ok=True)
        lines = (template / "tasks.jsonl").read_bytes().splitlines(keepends=True)
        (folder / "source/tasks.jsonl").write_bytes(b"".join(lines[:size]))
        return
    files = {
        "task.toml": task_files(0)["task.toml"],
        DOCKERFILE: "FROM python:3.12-slim\n",
        "instruction.template.md": "{{ question }}\n",
        "solution/answer.template.md": "{{ answer }}\n",
        "tests/verifier.py": VERIFIER,
    }
    rows = ({"task_id": f"row-{n}", "question": prose(n, 300), "answer": n} for n in range(size))
    files["tasks.jsonl"] = "".join(f"{json.dumps(row)}\n" for row in rows)
    write(folder / "source", files)


def with_rows_edited(folder: Path, edits: int, command: str = "publish") -> Measure:
    file = folder / "source/tasks.jsonl"
    lines = file.read_bytes().splitlines()
    for number, row in enumerate(map(json.loads, lines[:edits])):
        row.get("task_data", row)["question"] += " Edited."
        lines[number] = json.dumps(row).encode()
    if edits:
        file.write_bytes(b"\n".join([*lines, b""]))
    return measure([*DOIT, command], folder)


def bench_rows(folder: Path, size: int, runs: int) -> None:
    make_template(folder, size, None)
    results = {"first publish": first_publish(folder)}
    steps = {"nothing changed": 0, "one row edited": 1, "ten rows edited": 10}
    cases = {name: partial(with_rows_edited, folder, edits) for name, edits in steps.items()}
    results |= medians(few := max(1, runs // 3), cases)
    write(folder, {"source/task_data.py": MODEL})
    results |= medians(few, {"no-op with a TaskData": cases["nothing changed"]})
    for name, result in results.items():
        ratio = result.seconds / results["nothing changed"].seconds
        show(f"{size:,} rows: {name}", result, f"{ratio:.2f} of nothing changed")


def bench_grade(folder: Path, size: int, runs: int, template: Path | None) -> None:
    make_template(folder, size, template)
    first_publish(folder)
    results = {"all graded": measure([*DOIT, "grade"], folder)}
    steps = {"nothing changed": 0, "one row edited": 1}
    cases = {name: partial(with_rows_edited, folder, n, "grade") for name, n in steps.items()}
    for name, result in (results | medians(runs, cases)).items():
        show(f"{size:,} grades: {name}", result, "")


def bench_file(folder: Path, gigabytes: int, runs: int) -> None:
    write(folder / "source/task", task_files(0))
    with open(folder / "source/task/environment/big.bin", "wb") as file:
        file.writelines([os.urandom(1_000_000)] * 1000 * gigabytes)
    for name in ("first publish", "nothing changed"):
        show(f"{gigabytes} GB file: {name}", measure([*DOIT, "publish"], folder), "")


def bench_trials(folder: Path, size: int, runs: int, template: Path | None) -> None:
    make_template(folder, size, template)
    shutil.copy(Path(__file__).parent.parent / "tests/helpers/bwrap_env.py", folder)
    write(folder, {"dodo.py": DODO.format(settings=f"trials=Trials({ENVIRONMENT!r})")})

    def bare(agent: str) -> Measure:
        harbor = ["env", "PYTHONPATH=.", str(Path(sys.executable).with_name("harbor")), "run"]
        harbor += ["--env", ENVIRONMENT, "--path", "output", "--agent", agent, "--quiet", "--yes"]
        return from_nothing([*harbor, "--jobs-dir", "jobs"], folder, "jobs")

    cases = {
        "first publish": lambda: first_publish(folder),
        "one row edited": lambda: with_rows_edited(folder, 1),
        "bare oracle": lambda: bare("oracle"),
        "bare nop": lambda: bare("nop"),
    }
    results = medians(max(1, runs // 3), cases)
    both = results["bare oracle"].seconds + results["bare nop"].seconds
    for name, result in results.items():
        show(f"{size:,} trials: {name}", result, f"{result.seconds / both:.3f} of both bare runs")


def bench_shards(folder: Path, size: int, runs: int, template: Path | None) -> None:
    """Each shard runs alone and from nothing, as on a machine of its own."""
    make_template(folder, size, template)
    shutil.copy(Path(__file__).parent.parent / "tests/helpers/bwrap_env.py", folder)
    write(folder, {"dodo.py": DODO.format(settings=f"trials=Trials({ENVIRONMENT!r})")})

    def alone(*arguments: str) -> Measure:
        return from_nothing([*DOIT, *arguments], folder, ".output.publish", STATE)

    results = {"all": alone("trial")}
    for number in range(1, SHARDS + 1):
        results[f"shard {number}"] = alone("trial", f"shard={number}/{SHARDS}", "passes=passes")
    results["gathering"] = alone("publish", "passes=passes")
    for name, result in results.items():
        share = result.seconds / results["all"].seconds * SHARDS
        show(f"{size:,} trials: {name}", result, f"{share:.3f} of an even share of all")
    print(f"files of passes: {len(os.listdir(folder / 'passes'))}, for {SHARDS} shards")


def show(label: str, result: Measure, note: str) -> None:
    print(f"{label:42}{result.seconds:8.2f} s {result.megabytes:6.0f} MB  {note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time whole `doit publish` processes.")
    kinds = ["tasks", "layered", "branch", "rows", "file", "grade", "trials", "shards", "baseline"]
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("sizes", type=int, nargs="*", default=[1000], help="tasks, rows or GB")
    parser.add_argument("--runs", type=int, default=9, help="for each median; a third if slow")
    parser.add_argument("--template", type=Path, help="in place of made-up rows with a `question`")
    args = parser.parse_args()
    if args.kind == "baseline":
        baseline(Path.cwd())
        return
    benches: dict[str, Callable[[Path, int, int], None]] = {
        "tasks": bench_tasks,
        "layered": partial(bench_tasks, layered=True),
        "branch": bench_branch,
        "rows": bench_rows,
        "grade": partial(bench_grade, template=args.template),
        "file": bench_file,
        "trials": partial(bench_trials, template=args.template),
        "shards": partial(bench_shards, template=args.template),
    }
    for size in args.sizes:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            write(Path(folder), {"dodo.py": DODO.format(settings="")} | MANIFEST)
            benches[args.kind](Path(folder), size, args.runs)


if __name__ == "__main__":
    main()
