import os
import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harbor_publisher import answer_solve_script, answer_write_command
from support import files, gym_task, publish

SHELLS = ["sh", "bash"]
TRICKY = [b"'", b'"', b"$(id)", b"`id`", b"%s", b"\\", b"\\0", b"\r\n", b"\n", b"-", b"\0", b"7"]


def written_by(shell, script):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "answer.md").write_text("an older and longer answer")
        subprocess.run([shell], input=script, cwd=folder, check=True)
        assert os.listdir(folder) == ["answer.md"]
        return Path(folder, "answer.md").read_bytes()


@pytest.mark.parametrize("shell", SHELLS)
@given(st.lists(st.sampled_from(TRICKY) | st.binary(max_size=8)).map(b"".join))
@example(b"")
@example(b"-" * 40_000)
def test_any_bytes_are_written_exactly(shell, answer):
    assert written_by(shell, answer_solve_script(answer).encode()) == answer


@given(st.text())
def test_the_command_writes_text_as_utf8(answer):
    assert written_by("sh", answer_write_command(answer).encode()) == answer.encode()


@pytest.mark.exhaustive
@pytest.mark.parametrize("shell", SHELLS)
def test_a_published_answer_of_megabytes(src, shell):
    answer = random.Random(0).randbytes(3_000_000)
    solution = publish(src, {"a": gym_task({"solution/answer.md": answer})}) / "a/solution"
    assert (solution / "answer.md").read_bytes() == answer
    assert written_by(shell, (solution / "solve.sh").read_bytes()) == answer


def test_an_authors_solve_script_wins(src):
    solution = publish(src, {"a": gym_task({"solution/solve.sh": "mine"})}) / "a/solution"
    assert files(solution) == {"answer.md", "solve.sh"}
    assert (solution / "solve.sh").read_text() == "mine"
