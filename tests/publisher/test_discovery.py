from pathlib import Path

import pytest

from support import (
    MANIFEST,
    VERIFIER,
    codes,
    gym_task,
    names,
    publish,
    refusal,
    rows,
    task,
    template,
    tree,
    write,
)

MODEL = "from pydantic import BaseModel\nclass TaskData(BaseModel):\n    answer: {}\n"


def test_a_dataset_is_flattened_and_its_manifest_published(src):
    out = publish(src, {"a": task(), "x/y/b": task(), "dataset.toml": MANIFEST, "notes.md": ""})
    assert names(out) == ["a", "b", "dataset.toml"]


def test_a_template_is_its_own_root(src):
    assert names(publish(src, template({"dataset.toml": MANIFEST}))) == ["dataset.toml", "r1", "r2"]


def test_a_single_task_has_its_parent_as_root_and_no_manifest(tmp_path):
    shared = {"verifier.py": VERIFIER, "dataset.toml": MANIFEST, "other": task()}
    write(tmp_path, shared)
    out = publish(tmp_path / "one", task({"tests/test.sh": None}))
    assert names(out) == ["one"]
    assert (out / "one/tests/.ng/verifier.py").read_text() == VERIFIER


def test_tasks_are_found_six_levels_down(src):
    content = {"1/2/3/4/5/six": task(), "1/2/3/4/5/6/seven": task()}
    assert names(publish(src, content, silence=["passed-over"])) == ["six"]


@pytest.mark.parametrize(
    "skipped",
    [
        {"a/nested": task()},
        {".hidden/b": task()},
        {"node_modules/b": task()},
        {"env/pyvenv.cfg": "", "env/b": task()},
        {"../elsewhere/b": task(), "link": Path("../elsewhere")},
    ],
    ids=["inside a task", "hidden", "node_modules", "venv", "linked folder"],
)
def test_folders_that_are_not_searched(src, skipped):
    assert names(publish(src, {"a": task(), **skipped})) == ["a"]


def test_an_earlier_output_is_not_searched(src):
    publish(src, {"a": task()}).rename(src / "old")
    assert names(publish(src)) == ["a"]


def test_a_link_to_a_task_is_refused(src):
    text = refusal(src, {"a": task(), "b": Path("a")})
    assert codes(text) == ["link"]
    assert "src/b" in text


@pytest.mark.parametrize("content", [{}, {"notes.md": ""}], ids=["absent", "empty"])
def test_no_task_is_refused(src, content):
    assert codes(refusal(src, content)) == ["no-tasks"]


def test_one_id_in_several_places_names_them_all(src):
    text = refusal(src, {"x/a": task(), "y/a": task(), "t": template({"tasks.jsonl": rows("a")})})
    assert codes(text) == ["duplicate-id"]
    assert "t/tasks.jsonl:1, x/a/task.toml:1, y/a/task.toml:1" in text


def test_one_name_in_several_tasks_names_them_all(src):
    text = refusal(src, {id: task(name="org/same") for id in "abc"})
    assert codes(text) == ["duplicate-name"]
    assert "a/task.toml:1, b/task.toml:1, c/task.toml:1" in text


def test_a_template_in_a_dataset_prefers_its_own_model_and_verifier(src):
    bare = {"tests/verifier.py": None, "dataset.toml": "not even TOML"}
    own = {"verifier.py": "verify = own", "task_data.py": MODEL.format("int")}
    own["tasks.jsonl"] = '{"task_id": "n", "answer": 1}'
    root = {"verifier.py": VERIFIER, "task_data.py": MODEL.format("str")}
    out = publish(src, {"plain": template(bare), "own": template(bare | own), **root})
    assert names(out) == ["n", "r1", "r2"]
    assert (out / "n/tests/.ng/verifier.py").read_text() == "verify = own"
    assert (out / "r1/tests/.ng/verifier.py").read_text() == VERIFIER


def test_the_source_is_never_written(src, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    model = "import helper\n" + MODEL.format("int = 1")
    before = tree(write(src, {"a": gym_task(), "task_data.py": model, "helper.py": ""}))
    publish(src)
    assert tree(src) == before


def test_every_broken_task_is_reported(src):
    broken = {"a": task({"task.toml": "["}), "b": gym_task({"tests/verifier.py": "def"})}
    assert codes(refusal(src, {**broken, "c": task()})) == ["bad-toml", "bad-verifier"]
