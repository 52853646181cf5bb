"""The nemo_gym helpers, as a verifier in a container imports them."""

import subprocess
import sys
from pathlib import Path

import pytest

from harbor_publisher.plan.shim import HELPERS
from support import gym_task, publish, rig, write
from zygote import AS_USER

MESSAGES = """{"output": [
    {"type": "message", "content": "first"},
    {"type": "message", "content": [
        {"type": "output_text", "text": "a"},
        {"type": "refusal"},
        {"type": "output_text", "text": "b"}
    ]},
    {"type": "reasoning"},
]}"""
CASES = {
    "exact_match(' a\\n', 'a')": 1.0,
    "exact_match(' a', 'a', strip=False)": 0.0,
    "exact_match('A', 'a')": 0.0,
    "exact_match('STRASSE', 'straße', case_sensitive=False)": 1.0,
    "exact_match(None, 'None')": 0.0,
    "numeric_match('it is 72.', 72)": 1.0,
    "numeric_match('1,5', 15)": 1.0,
    "numeric_match('10-12', -12)": 1.0,
    "numeric_match('1.2.3', '1.2.3')": 0.0,
    "numeric_match('3, then 1,234.5', '#### 1234.50')": 1.0,
    "numeric_match('.5e1', 5)": 1.0,
    "numeric_match('none', 0)": 0.0,
    "numeric_match(__import__('decimal').Decimal('1.50'), '1.5')": 1.0,
    "final_text({'output': [{'content': [{'text': 'untyped'}]}]})": "untyped",
    "read_text('.', 'closed')": None,
    "starred('nemo_gym.verifiers')": ["exact_match", "final_text", "numeric_match"],
    "starred('nemo_gym.verifiers.files')": ["file_exists", "read_text", "text_file_equals"],
    "numeric_match(None, 0)": 0.0,
    "numeric_match(1.0000001, 1)": 1.0,
    "numeric_match(1.01, 1)": 0.0,
    "numeric_match(1.01, 1, rel_tol=0.1)": 1.0,
    "numeric_match(0.01, 0, abs_tol=0.1)": 1.0,
    f"final_text({MESSAGES})": "ab",
    "final_text({'output': [{'type': 'message', 'content': 'plain'}]})": "plain",
    "final_text({'output': []})": "",
    "final_text(None)": "",
    "file_exists('.', 'lines')": True,
    "file_exists('.', 'folder')": False,
    "file_exists('.', '../outside')": False,
    "read_text('.', 'lines')": "a\nb\n",
    "read_text('.', 'lines', strip_trailing_newline=False)": "a\nb\n\n",
    "read_text('.', 'folder/bytes')": "\ufffd",
    "read_text('.', 'folder/bytes', encoding='latin-1')": "é",
    "read_text('.', 'absent')": None,
    "read_text('.', 'link')": None,
    "text_file_equals('.', path='lines', content='a\\nb\\n\\n')": 1.0,
    "text_file_equals('.', path='lines', content='a\\nb\\n', strip_trailing_newline=False)": 0.0,
    "text_file_equals('.', path='absent', content='')": 0.0,
}


@pytest.mark.parametrize("name", ["python-3.8", "python-newest", "this"])
def test_helpers(src, name):
    python = sys.executable if name == "this" else rig(name)
    shim = publish(src, {"a": gym_task()}) / "a/tests/.ng"
    work = {"lines": "a\r\nb\r\r\n", "folder/bytes": b"\xe9", "link": Path("../outside")}
    write(src.parent, {"work": work, "outside": "secret"})
    lines = [f"from {module} import {', '.join(names)}" for module, names in HELPERS.items()]
    write(src.parent, {"work/closed": ""}).joinpath("work/closed").chmod(0)
    lines += ["def starred(name): exec(f'from {name} import *', {}, got := {}); return sorted(got)"]
    lines += [f"print(ascii({call}))" for call in CASES]
    printed = subprocess.check_output(
        [*AS_USER, python, "-B", "-c", "\n".join(lines)],
        cwd=src.parent / "work",
        env={"PYTHONPATH": str(shim)},
        text=True,
    )
    expected = {call: ascii(value) for call, value in CASES.items()}
    assert dict(zip(CASES, printed.splitlines(), strict=True)) == expected
