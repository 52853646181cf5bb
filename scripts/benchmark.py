"""Time whole `doit publish` processes, with Harbor's check on. docs/performance.md has results.

scripts/dev python scripts/benchmark.py tasks 1000 10000
scripts/dev python scripts/benchmark.py rows 10000 100000
scripts/dev python scripts/benchmark.py file 2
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
from pathlib import Path
from typing import NamedTuple

DOIT = [sys.executable, "-m", "doit"]
DODO = """from doit_harbor import DOIT_CONFIG, Dataset, harbor_rules
task_publish = harbor_rules(Dataset("source", output="output"))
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
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed")
    return Measure(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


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
    from harbor_publisher.shim import shim

    for source in sorted((folder / "source").iterdir()):
        task = folder / "copying" / source.name
        shutil.copytree(source, task, ignore=lambda *_: ["task_data.json"])
        fields = json.loads((source / "task_data.json").read_bytes())
        for path, entry in shim("verifier.py", {}, fields, "").items():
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

    def from_nothing(command: list[str], *made: str) -> Measure:
        # Moved, not deleted: ext4 is slow to make files just after many were deleted.
        aside = Path(tempfile.mkdtemp(dir=folder))
        for name in (name for name in made if (folder / name).exists()):
            (folder / name).rename(aside / name)
        return measure(command, folder)

    like_gym = [sys.executable, os.path.abspath(__file__), "baseline"]
    slow = {
        "baseline": lambda: from_nothing(like_gym, "baseline"),
        "first publish": lambda: from_nothing([*DOIT, "publish"], "output", ".doit.db.harbor"),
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


def bench_rows(folder: Path, size: int, runs: int) -> None:
    files = {
        "task.toml": task_files(0)["task.toml"],
        "environment/Dockerfile": "FROM python:3.12-slim\n",
        "instruction.template.md": "{{ question }}\n",
        "solution/answer.template.md": "{{ answer }}\n",
        "tests/verifier.py": VERIFIER,
    }
    write(folder / "source", files)
    rows = [{"task_id": f"row-{n}", "question": prose(n, 300), "answer": n} for n in range(size)]
    steps = {"first publish": 0, "nothing changed": 0, "one row edited": 1, "ten rows edited": 10}
    for name, edits in steps.items():
        for row in rows[:edits]:
            row["question"] = f"{row['question']} Edited."
        write(folder / "source", {"tasks.jsonl": "".join(f"{json.dumps(r)}\n" for r in rows)})
        result = measure([*DOIT, "publish"], folder)
        show(f"{size:,} rows: {name}", result, f"{1000 * result.seconds / size:.3f} ms a row")


def bench_file(folder: Path, gigabytes: int, runs: int) -> None:
    write(folder / "source/task", task_files(0))
    with open(folder / "source/task/environment/big.bin", "wb") as file:
        file.writelines([os.urandom(1_000_000)] * 1000 * gigabytes)
    for name in ("first publish", "nothing changed"):
        show(f"{gigabytes} GB file: {name}", measure([*DOIT, "publish"], folder), "")


def show(label: str, result: Measure, note: str) -> None:
    print(f"{label:34}{result.seconds:8.2f} s {result.megabytes:6.0f} MB  {note}", flush=True)


def main() -> None:
    benches = {"tasks": bench_tasks, "rows": bench_rows, "file": bench_file}
    parser = argparse.ArgumentParser(description="Time whole `doit publish` processes.")
    parser.add_argument("kind", choices=[*benches, "baseline"])
    parser.add_argument("sizes", type=int, nargs="*", default=[1000], help="tasks, rows or GB")
    parser.add_argument("--runs", type=int, default=9, help="for each median; a third if slow")
    args = parser.parse_args()
    if args.kind == "baseline":
        baseline(Path.cwd())
        return
    for size in args.sizes:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            write(Path(folder), {"dodo.py": DODO})
            benches[args.kind](Path(folder), size, args.runs)


if __name__ == "__main__":
    main()
