"""Each file that is parsed, as editors and Windows save it."""

import subprocess
import sys

import pytest

from harbor_publisher import publish_harbor
from support import (
    MANIFEST,
    VERIFIER,
    codes,
    gym_task,
    publish,
    refusal,
    task,
    template,
    tree,
    write,
)

MODEL = "from pydantic import BaseModel\nclass TaskData(BaseModel):\n    answer: str\n"
DATASET = {
    "a": gym_task({"task_data.json": '{\n"answer": "é"\n}\n'}, "org/a"),
    "t": template({"tests/verifier.py": None}),
    "dataset.toml": MANIFEST,
    "verifier.py": VERIFIER,
}
WAYS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}
# Each file, with the published paths that are its text, and so may differ as it does.
FILES = {
    "a/task.toml": {"a/task.toml"},
    "a/task_data.json": set(),
    "a/tests/verifier.py": {"a/tests/verifier.py"},
    "t/task.toml": {"r1/task.toml", "r2/task.toml"},
    "t/tasks.jsonl": set(),
    "t/instruction.template.md": {"r1/instruction.md", "r2/instruction.md"},
    "dataset.toml": {"dataset.toml"},
    "verifier.py": {"r1/tests/.ng/verifier.py", "r2/tests/.ng/verifier.py"},
    "task_data.py": set(),
}
# A model runs in a new Python, which is slow, so it comes only with the files that are read there.
READ_BY_MODEL = ("task_data.py", "a/task_data.json", "t/tasks.jsonl")
EACH_FILE = [
    pytest.param(file, marks=pytest.mark.exhaustive) if file in READ_BY_MODEL else file
    for file in FILES
]


def model_for(file):
    return {"task_data.py": MODEL} if file in READ_BY_MODEL else {}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("file", EACH_FILE)
def test_the_result_is_that_of_the_clean_file(src, file, way):
    clean = tree(publish(src, DATASET))
    write(src, model_for(file))
    saved = {file: WAYS[way]((src / file).read_text())}
    if (file, way) == ("a/task.toml", "BOM"):  # It is copied as it is, and Harbor cannot read it.
        assert "byte order mark" in refusal(src, saved)
        return
    found = tree(publish(src, saved))
    assert found.keys() == clean.keys()
    differing = {path for path in clean if found[path] != clean[path]}
    normalised = file.startswith("t/") and way in ("BOM", "CRLF")
    assert differing <= (set() if normalised else FILES[file])
    for path in differing:
        assert found[path][1].decode("utf-8-sig").split() == clean[path][1].decode().split()


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_verifier_still_grades(src, way):
    tests = publish(src, {"a": gym_task({"tests/verifier.py": WAYS[way](VERIFIER)})}) / "a/tests"
    (src / "answer.md").write_text("42")
    subprocess.run([sys.executable, "-B", tests / ".ng/run_verifier.py", "verifier.py", src, src])
    assert (src / "reward.txt").read_text() == "1.0\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("file", EACH_FILE)
def test_utf16_is_named(src, file, encoding):
    publish(src, DATASET)
    write(src, model_for(file))
    text = refusal(src, {file: (src / file).read_text().encode(encoding)})
    assert codes(text) == ["bad-encoding"]
    assert f"src/{file}:" in text
    assert text.startswith("error[bad-encoding]: not UTF-8 text: ")
    assert "UTF-16" in text.partition("help: ")[2]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (template({"tasks.jsonl": '[\n{"task_id": "a"}\n]'}), "is a JSON array"),
        (template({"tasks.jsonl": '{"task_id": 7}'}), "must be a non-empty string"),
        ({"a": task({"task.toml": None, "Task.toml": ""}), "b": task()}, "named task.toml"),
        ({"a": task({"instruction.md": None, "Instruction.md": ""})}, "named instruction.md"),
    ],
)
def test_common_slips_are_named(src, content, said):
    assert said in refusal(src, content)


@pytest.mark.parametrize("file", ["instruction.md", "tests/.harborignore"])
def test_a_file_that_harbor_cannot_decode_is_named(src, file):
    report = publish_harbor(write(src, {"a": task({file: b"caf\xe9"})}), src.parent / "out")
    assert report.harbor_check["a"].startswith(f"{file}: not UTF-8 text")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_bad_toml_is_shown(src, end):
    text = refusal(src, task({"task.toml": f"[agent]{end}timeout_sec = ten{end}"}))
    assert text.splitlines()[1:3] == [
        "  --> src/task.toml:2 (task src)",
        "      | timeout_sec = ten",
    ]
