"""Time whole `doit publish` processes, with Harbor's check on. docs/performance.md has results.

scripts/dev python scripts/benchmark.py tasks 1000 10000
scripts/dev python scripts/benchmark.py rows 10000 100000
scripts/dev python scripts/benchmark.py file 2
scripts/dev python scripts/benchmark.py trials 200 --template FOLDER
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
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

DOIT = [sys.executable, "-m", "doit"]
DODO = """from doit_harbor import DOIT_CONFIG, Dataset, Trials, harbor_rules
task_publish = harbor_rules(Dataset("source", output="output", trials={trials}))
"""
ENVIRONMENT = "bwrap_env:BwrapEnvironment"
# A process inherits the peak memory of the one that starts it, so a small one has to start it.
STOPWATCH = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""
# doit imports every installed backend as it starts. Ours is our cost, and no part of the floor.
FLOOR = """import doit, os, sys
sys.modules["doit_harbor.backend"] = doit.dependency
doit.dependency.Backend = doit.dependency.JsonDB
def task_floor():
    for path in open("paths", "rb").read().split(b"\\n"):
        os.lstat(path)
    return {"actions": None}
doit.run(globals())
"""
VERIFIER = """from nemo_gym.verifiers import numeric_match
from nemo_gym.verifiers.files import read_text

def verify(workspace, task_data):
    return numeric_match(read_text(workspace, "answer.md"), task_data["answer"])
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
    return from_nothing([*DOIT, "publish"], folder, "output", ".doit.db.harbor")


def medians(runs: int, cases: dict[str, Callable[[], Measure]]) -> dict[str, Measure]:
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


def task_files(number: int) -> dict[str, str]:
    """Eight files, of about 10 kB in all."""
    return {
        "task.toml": f'[task]\nname = "bench/task-{number}"\n\n[environment]\nworkdir = "/app"\n',
        "instruction.md": prose(number, 2000),
        "task_data.json": json.dumps({"answer": number}),
        "environment/Dockerfile": "FROM python:3.12-slim\nCOPY input.txt /app/\n",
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

    for source in sorted((folder / "source").iterdir()):
        task = folder / "copying" / source.name
        shutil.copytree(source, task, ignore=lambda *_: ["task_data.json"])
        fields = json.loads((source / "task_data.json").read_bytes())
        for path, entry in shim("verifier.py", "/app", fields, "").items():
            (task / path).mkdir() if entry.data is None else (task / path).write_bytes(entry.data)
        answer = (source / "solution/answer.md").read_text()
        (task / "solution/solve.sh").write_text(answer_solve_script(answer))
        Task(task)
    (folder / "copying").rename(folder / "baseline")


def bench_tasks(folder: Path, size: int, runs: int) -> None:
    for number in range(size):
        write(folder / f"source/task-{number}", task_files(number))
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
    }
    results = medians(few := max(1, runs // 3), slow)
    paths = [p for top in ("source", "output") for p in (folder / top).rglob("*")]
    listed = "\n".join(str(path.relative_to(folder)) for path in paths)
    write(folder, {"floor.py": FLOOR, "paths": listed})
    idle = {
        "nothing changed": lambda: edited(0),
        "floor": lambda: measure([sys.executable, "floor.py"], folder),
    }
    results |= medians(runs, idle)
    results |= medians(runs, {"one task edited": lambda: edited(1)})
    results |= medians(few, {"ten tasks edited": lambda: edited(10)})
    base, floor = results["baseline"], results["floor"]
    for name, result in results.items():
        show(f"{size:,} tasks: {name}", result, f"{result.seconds / base.seconds:.3f} of baseline")
    print(f"{size:,} tasks: no-op / floor {results['nothing changed'].seconds / floor.seconds:.2f}")


def make_template(folder: Path, size: int) -> None:
    files = {
        "task.toml": task_files(0)["task.toml"],
        "environment/Dockerfile": "FROM python:3.12-slim\n",
        "instruction.template.md": "{{ question }}\n",
        "solution/answer.template.md": "{{ answer }}\n",
        "tests/verifier.py": VERIFIER,
    }
    rows = ({"task_id": f"row-{n}", "question": prose(n, 300), "answer": n} for n in range(size))
    files["tasks.jsonl"] = "".join(f"{json.dumps(row)}\n" for row in rows)
    write(folder / "source", files)


def edit_rows(folder: Path, edits: int) -> None:
    file = folder / "source/tasks.jsonl"
    lines = file.read_bytes().splitlines()
    for number, row in enumerate(map(json.loads, lines[:edits])):
        row.get("task_data", row)["question"] += " Edited."
        lines[number] = json.dumps(row).encode()
    if edits:
        file.write_bytes(b"\n".join([*lines, b""]))


def bench_rows(folder: Path, size: int, runs: int) -> None:
    make_template(folder, size)
    steps = {"first publish": 0, "nothing changed": 0, "one row edited": 1, "ten rows edited": 10}
    for name, edits in steps.items():
        edit_rows(folder, edits)
        result = measure([*DOIT, "publish"], folder)
        show(f"{size:,} rows: {name}", result, f"{1000 * result.seconds / size:.3f} ms a row")


def bench_file(folder: Path, gigabytes: int, runs: int) -> None:
    write(folder / "source/task", task_files(0))
    with open(folder / "source/task/environment/big.bin", "wb") as file:
        file.writelines([os.urandom(1_000_000)] * 1000 * gigabytes)
    for name in ("first publish", "nothing changed"):
        show(f"{gigabytes} GB file: {name}", measure([*DOIT, "publish"], folder), "")


def bench_trials(folder: Path, size: int, runs: int, template: Path | None) -> None:
    if template:
        shutil.copytree(template, folder / "source")
        rows = (template / "tasks.jsonl").read_bytes().splitlines(keepends=True)
        (folder / "source/tasks.jsonl").write_bytes(b"".join(rows[:size]))
    else:
        make_template(folder, size)
    shutil.copy(Path(__file__).parent.parent / "tests/bwrap_env.py", folder)
    write(folder, {"dodo.py": DODO.format(trials=f"Trials(environment={ENVIRONMENT!r})")})

    def bare(agent: str) -> Measure:
        harbor = ["env", "PYTHONPATH=.", str(Path(sys.executable).with_name("harbor")), "run"]
        harbor += ["--env", ENVIRONMENT, "--path", "output", "--agent", agent, "--quiet", "--yes"]
        return from_nothing([*harbor, "--jobs-dir", "jobs"], folder, "jobs")

    def edited() -> Measure:
        edit_rows(folder, 1)
        return measure([*DOIT, "publish"], folder)

    cases = {
        "first publish": lambda: first_publish(folder),
        "one row edited": edited,
        "bare oracle": lambda: bare("oracle"),
        "bare nop": lambda: bare("nop"),
    }
    results = medians(max(1, runs // 3), cases)
    both = results["bare oracle"].seconds + results["bare nop"].seconds
    for name, result in results.items():
        show(f"{size:,} trials: {name}", result, f"{result.seconds / both:.3f} of both bare runs")


def show(label: str, result: Measure, note: str) -> None:
    print(f"{label:34}{result.seconds:8.2f} s {result.megabytes:6.0f} MB  {note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time whole `doit publish` processes.")
    parser.add_argument("kind", choices=["tasks", "rows", "file", "trials", "baseline"])
    parser.add_argument("sizes", type=int, nargs="*", default=[1000], help="tasks, rows or GB")
    parser.add_argument("--runs", type=int, default=9, help="for each median; a third if slow")
    parser.add_argument("--template", type=Path, help="for trials: its rows need a `question`")
    args = parser.parse_args()
    if args.kind == "baseline":
        baseline(Path.cwd())
        return
    benches: dict[str, Callable[[Path, int, int], None]] = {
        "tasks": bench_tasks,
        "rows": bench_rows,
        "file": bench_file,
        "trials": partial(bench_trials, template=args.template),
    }
    for size in args.sizes:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            write(Path(folder), {"dodo.py": DODO.format(trials=None)})
            benches[args.kind](Path(folder), size, args.runs)


if __name__ == "__main__":
    main()
