"""The benchmark stands in for some of the code, so it must keep up with it."""

import re
import subprocess
import sys

import pytest

from support import PROJECT, needs_bwrap


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "kind, last_line",
    [
        ("tasks", "10 tasks: no-op, images, passes .*"),
        pytest.param("branch", "tasks with a trial: task-0", marks=needs_bwrap),
    ],
)
def test_a_benchmark_of_task_folders_runs_to_its_end(kind, last_line):
    command = [sys.executable, PROJECT / "scripts/benchmark.py", kind, "10", "--runs", "1"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert re.fullmatch(last_line, printed.splitlines()[-1])
