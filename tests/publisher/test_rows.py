"""What lets rows replace an adapter: task.template.toml, filters and row folders."""

import json
import subprocess
import tomllib

import pytest

from harbor_publisher import publish_harbor
from support import codes, publish, refusal, template, write

CONFIG = """# Kept
[task]
name = "org/any"
description = "Row {{ task_id }}: {{ text }}"

[agent]
timeout_sec = "{{ timeout }}" # seconds

[metadata]
tags = "{{ tags }}"
more = { first = ["{{ text }}"], gone = "{{ timeout }}" }

[[environment.mcp_servers]]
name = "{{ task_id }}"
url = "http://server"
"""
NASTY = "a \"b\" 'c' \\ $(d) `e`\n[f]\x1b\x7f {{ text }} 😀"


def one_row(more, **fields):
    row = json.dumps({"task_id": "r", "answer": "1", **fields})
    return template({"tasks.jsonl": row, **more})


@pytest.mark.parametrize("timeout", [90, 1.5, None])
def test_task_template_toml(src, timeout):
    more = {"task.toml": None, "task.template.toml": CONFIG}
    out = publish(src, one_row(more, text=NASTY, timeout=timeout, tags=["x", {"y": True}]))
    text = (out / "r/task.toml").read_text()
    assert tomllib.loads(text) == {
        "task": {"name": "org/r", "description": f"Row r: {NASTY}"},
        "agent": {"timeout_sec": timeout} if timeout else {},
        "metadata": {
            "tags": ["x", {"y": True}],
            "more": {"first": [NASTY], **({"gone": timeout} if timeout else {})},
        },
        "environment": {"mcp_servers": [{"name": "r", "url": "http://server"}]},
    }
    assert text.startswith("# Kept\n[task]\n")
    assert (f"timeout_sec = {timeout} # seconds" in text) == bool(timeout)


@pytest.mark.parametrize(
    ("config", "code", "place"),
    [
        ("\nsource = {{ answer }}", "bad-toml", "task.template.toml:2"),
        ("\nsource = '{{ answer | upper }}'", "bad-template", "task.template.toml:2"),
        ("source = '{{ other }}'", "missing-field", "tasks.jsonl:1"),
        ("metadata.a = ['{{ nothing }}']", "bad-row", "tasks.jsonl:1"),
        ("task.name = '{{ answer }}'", "bad-name", "tasks.jsonl:1"),
    ],
)
def test_a_bad_task_template_toml(src, config, code, place):
    text = refusal(src, one_row({"task.toml": None, "task.template.toml": config}, nothing=None))
    assert codes(text) == [code]
    assert place in text


def test_a_placeholder_may_name_the_task(src):
    more = {"task.toml": None, "task.template.toml": "task.name = 'org/sum-{{ answer }}'"}
    assert "org/sum-1" in (publish(src, one_row(more)) / "r/task.toml").read_text()


@pytest.mark.parametrize("value", [NASTY, "", 7, {"a": [None]}])
def test_filters_keep_a_value_data(src, value):
    more = {
        "tests/x.template.sh": "printf %s {{ v | shell }}",
        "tests/x.template.json": '{"v": {{v|json}}}',
    }
    report = publish_harbor(write(src, one_row(more, v=value)), src.parent / "out")
    assert report.warnings == []
    printed = subprocess.check_output(["sh", report.output / "r/tests/x.sh"], text=True)
    assert printed == (value if isinstance(value, str) else json.dumps(value))
    assert json.loads((report.output / "r/tests/x.json").read_text()) == {"v": value}


def test_a_row_folder_is_the_rows_highest_layer(src):
    own = {
        "task.toml": "agent.timeout_sec = 9",
        "instruction.md": "Own.",
        "tests/x.template": "{{answer}}",
    }
    write(src, template({"rows/r1": own, "rows/gone/README.md": "", "rows/notes.md": ""}))
    assert codes(refusal(src)) == ["orphan-row-folder"]
    out = publish(src, silence=["orphan-row-folder"])
    assert [(out / "r1" / path).read_text() for path in ("instruction.md", "tests/x")] == [
        "Own.",
        "r1",
    ]
    assert (
        out / "r1/task.toml"
    ).read_text() == '[task]\nname = "org/r1"\n\n[agent]\ntimeout_sec = 9\n'
    assert (out / "r2/instruction.md").read_text() == "Say r2.\n"
