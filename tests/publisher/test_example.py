"""Which block of an instruction is its example, and where it is pasted."""

import subprocess

import pytest

from harbor_publisher.model.entries import FILE, Entry
from harbor_publisher.model.example import examples_of, with_examples
from harbor_publisher.model.plan import Plan
from support import mode, write

TESTS = "json.load(open('/app/out.json')); open('in.csv'); open('/logs/verifier/reward.txt')"
TESTS += "; Path('/srv/res'), 'my_out.txt', '/app/answer', '/usr/bin/env', 'sample.json'"
WRITE = "Write `out.json`.\n\n"


def plan_of(instruction, more=(), config=None):
    texts = {"instruction.md": instruction, "tests/check.py": TESTS, "environment/in.csv": ""}
    texts["environment/docs/sample.json"] = ""
    entries = {path: Entry(FILE, "", text.encode()) for path, text in (texts | dict(more)).items()}
    return Plan(entries, config or {})


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("```\n1\n```\n```json\n2\n```\n", "2\n"),
        ("```\n1\n```\n```Bash\nls\n```\n```\n$ ls\n```\n```\n\n```\n", "1\n"),
        ("~~~\n```\n1\n```\n~~~\n", "```\n1\n```\n"),
        ("- An item:\n\n  ```\n  1\n    2\n  ```\n", "1\n  2\n"),
        ("<output>\n```\n1\n```\n</output>\n", "1\n"),
        ("```\r\n1\r\n```\r\n", "1\n"),
        ("    ```\n    1\n    ```\n", None),
        ("Say ```1``` here.\n", None),
    ],
)
def test_the_last_fenced_block_that_is_no_shell_session(markdown, text):
    found = [example.text for example in examples_of(plan_of(WRITE + markdown))]
    assert found == ([text] if text else [])


@pytest.mark.parametrize(
    ("prose", "files"),
    [
        ("Write /app/out.json.", ["/app/out.json"]),
        ("Read in.csv, and write **./sub/out.json**", ["./in.csv", "./sub/out.json"]),
        ("Read in.csv with json.load", None),
        ("Write other.json, ut.json or out.jsonl", None),
        ("See https://example.com/out.json, ~/out.json or $DIR/out.json", None),
        ("We write /logs/verifier/reward.txt", None),
        ("Write out.json into /srv/res.", ["./out.json", "/srv/res/out.json"]),
        ("Write my\\_out.txt", ["./my_out.txt"]),
        ("Write /app/answer.", ["/app/answer"]),
        ("Work in /app, /usr/bin/env or /srv/res/", None),
        ("Write /app/sample.json", ["/app/sample.json"]),
        ("Read /app/docs/sample.json", None),
    ],
)
def test_the_files_that_the_tests_name_too(prose, files):
    found = [example.files for example in examples_of(plan_of(f"{prose}\n```\n1\n```\n"))]
    assert found == ([files] if files else [])


def test_the_block_stays_text_and_replaces_no_file(tmp_path):
    text = "$(touch ran) `touch ran` '\"\\n %s é\nEOF\n"
    plan = plan_of(f"Read in.csv, and write sub/out.json:\n```\n{text}```\n")
    entries = with_examples(plan)
    (tmp_path / "example.txt").write_bytes(entries["solution/example.txt"].data)
    (tmp_path / "in.csv").write_text("kept")
    script = entries["solution/solve.sh"].data.replace(b"/solution", bytes(tmp_path))
    subprocess.run(["sh"], input=script, cwd=tmp_path, check=True)
    found = {path.name: path.read_text() for path in tmp_path.rglob("*.*")}
    assert found == {"example.txt": text, "out.json": text, "in.csv": "kept"}


def test_only_a_pasted_script_is_made_executable(tmp_path):
    tests = {"tests/check.py": "run.sh old.sh out.json"}
    entries = with_examples(plan_of("Write run.sh, old.sh and out.json:\n```\n1\n```\n", tests))
    write(tmp_path, {"example.txt": "1", "old.sh": ""})
    script = entries["solution/solve.sh"].data.replace(b"/solution", bytes(tmp_path))
    subprocess.run(["sh"], input=script, cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.glob("*.*") if mode(path) & 0o100] == ["run.sh"]


def test_each_step_pastes_its_own_example_and_none_runs_the_solution():
    files = {
        "steps/a/instruction.md": "Think.",
        "steps/a/solution/solve.sh": "solve",
        "steps/b/instruction.md": f"{WRITE}```\nb\n```\n",
    }
    entries = with_examples(plan_of("", files, {"steps": [{"name": "a"}, {"name": "b"}]}))
    assert "steps/a/solution/solve.sh" not in entries
    assert entries["steps/b/solution/example.txt"].data == b"b\n"
    subprocess.run(["sh", "-e"], input=entries["solution/solve.sh"].data, check=True)
