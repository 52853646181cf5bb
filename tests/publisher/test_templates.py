import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import codes, files, mode, names, publish, refusal, rows, template, write

KEYS = ["a", "_b", "task_data", "é2"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("{{ a }}\r\n\u2028"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
LITERAL = st.text(st.characters(codec="utf-8", exclude_characters="{\r\0\ufeff"))
SPELLING = st.sampled_from(["{{%s}}", "{{ %s }}", "{{  task_data.%s}}"])


@settings(max_examples=60)
@given(
    st.lists(st.tuples(LITERAL, SPELLING, st.sampled_from(KEYS))),
    st.fixed_dictionaries(dict.fromkeys(KEYS, JSON)),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_rendering(pieces, fields, line_end):
    text = "".join(literal.replace("\n", line_end) + how % key for literal, how, key in pieces)
    shown = {key: v if isinstance(v, str) else json.dumps(v) for key, v in fields.items()}
    row = json.dumps({"task_id": "r", "task_data": fields}, ensure_ascii=False)
    content = {"instruction.template.md": "Do it.", "solution/answer.template.md": text}
    with tempfile.TemporaryDirectory() as folder:
        out = publish(Path(folder, "src"), template(content | {"tasks.jsonl": row}))
        expected = "".join(literal + shown[key] for literal, _, key in pieces)
        assert (out / "r/solution/answer.md").read_bytes() == expected.encode()
        assert json.loads((out / "r/tests/.ng/task_data.json").read_bytes()) == fields


def test_which_files_a_row_gets(src):
    more = {
        "README.md": "about the template",
        ".gitignore": "junk\n",
        "notes.template.md": "{{ broken",
        "environment/deep/run.template": "{{ answer }}",
        "environment/a.template.tar.gz": "{{ answer }}",
        "environment/x.templates": "{{ raw }}\r\n",
        "environment/x.template.pyc": "{{ broken",
    }
    (write(src, template(more)) / "environment/deep/run.template").chmod(0o750)
    row = publish(src, silence=["dropped-bytecode"]) / "r1"
    assert names(row) == [
        ".gitignore",
        "environment",
        "instruction.md",
        "solution",
        "task.toml",
        "tests",
    ]
    assert files(row / "environment") == {"Dockerfile", "deep/run", "a.tar.gz", "x.templates"}
    assert (row / "environment/deep/run").read_text() == "r1"
    assert mode(row / "environment/deep/run") == 0o750
    assert (row / "environment/x.templates").read_bytes() == b"{{ raw }}\r\n"


def test_a_brace_beside_a_placeholder_is_text(src):
    out = publish(
        src, template({"instruction.template.md": r"\boxed{{{ answer }}} {{{{answer}}}}"})
    )
    assert (out / "r1/instruction.md").read_text() == r"\boxed{r1} {{r1}}"


def test_a_readme_template_gives_each_task_one(src):
    out = publish(src, template({"README.md": "about", "README.template.md": "{{answer}}"}))
    assert (out / "r2/README.md").read_text() == "r2"


@pytest.mark.parametrize(
    "config",
    [
        '# c\n[task]\nname   = "%s" # d\ndescription = "org/template"\n',
        "task.name = '%s'\n",
        'task = { description = "x", name = "%s" }',
        '[metadata]\nname = "org/template"\n[task]\n"name" = "%s"\n',
    ],
)
def test_only_the_name_changes_in_task_toml(src, config):
    out = publish(src, template({"task.toml": (config % "org/template").replace("\n", "\r\n")}))
    assert (out / "r1/task.toml").read_bytes().decode() == config % "org/r1"


def test_without_a_name_nothing_is_renamed(src):
    out = publish(src, template({"task.toml": "# none\n", "tasks.jsonl": rows("a b")}))
    assert (out / "a b/task.toml").read_text() == "# none\n"


BAD_IDS = [7, None, "", "a/b", "..", ".a", "a\0", "é" * 128, "dataset.toml", "built-images.json"]
BAD_IDS += ["built-images.json.lock"]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("{oops", "bad-row"),
        ("[1]", "bad-row"),
        ('"text"', "bad-row"),
        ('{"task_id": "x", "task_data": {"answer": 1}, "more": 1}', "bad-row"),
        ('{"task_id": "x", "task_data": []}', "bad-row"),
        ('{"task_id": "x", "answer": "\\ud800"}', "bad-row"),
        ('{"task_id": "x", "answer": 1, "_ng_x": 1}', "reserved-field"),
        ('{"answer": 1}', "bad-task-id"),
        *((json.dumps({"task_id": id, "answer": 1}), "bad-task-id") for id in BAD_IDS),
        (rows("r1"), "duplicate-id"),
        (rows("a b"), "bad-name"),
        (rows("a..b"), "bad-name"),
        ('{"task_id": "x"}', "missing-field"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(src, row, code):
    text = refusal(src, template({"tasks.jsonl": f"{rows('r1')}\n{row}"}))
    assert set(codes(text)) == {code}
    assert "src/tasks.jsonl:3" in text


@pytest.mark.parametrize(
    ("more", "code", "place"),
    [
        ({"tasks.jsonl": "\n \n"}, "no-tasks", "tasks.jsonl:1"),
        ({"tests/x.template": "\n{{ a.b }}"}, "bad-template", "x.template:2"),
        ({"tests/x.template": "\n{{ answer | upper }}"}, "bad-template", "x.template:2"),
        ({"tests/x.template": "{{ answer }}\n{{ answer"}, "bad-template", "x.template:2"),
        ({"tests/x.template": b"\n\xe9"}, "bad-encoding", "x.template:2"),
        ({"task.toml": "[task]\nname = 'no-org'"}, "bad-name", "task.toml:2"),
        ({"instruction.md": ""}, "path-clash", "instruction.template.md"),
        ({"task_data.json": "{}"}, "bad-template", "task_data.json"),
        ({"task_data.template.json": "{}"}, "bad-template", "task_data.template.json"),
    ],
)
def test_a_bad_template_is_refused_once(src, more, code, place):
    text = refusal(src, template(more))
    assert codes(text) == [code]
    assert place in text
