"""The benchmark stands in for some of the code, so it must keep up with it."""

import subprocess
import sys

import pytest

from support import PROJECT


@pytest.mark.exhaustive
def test_the_benchmark_of_task_folders_runs_to_its_end():
    command = [sys.executable, PROJECT / "scripts/benchmark.py", "tasks", "10", "--runs", "1"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "10 tasks: no-op, images, passes" in printed.splitlines()[-1]
