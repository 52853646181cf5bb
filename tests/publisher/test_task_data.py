import json
import sys

import pytest

from support import codes, gym_task, names, publish, refusal, template

MODEL = """from datetime import date
from pydantic import AliasChoices, BaseModel, Field

class Inner(BaseModel):
    n: int = 0

class TaskData(BaseModel, extra="allow"):
    n: int = 5
    day: date | None = None
    kind: str = Field("", alias="class")
    size: float = Field(0, validation_alias=AliasChoices("big", "small"))
    inner: Inner | None = None
"""


def dataset(fields, model=MODEL):
    return {"a": gym_task({"task_data.json": json.dumps(fields)}), "task_data.py": model}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "fields", [{}, {"day": "2024-02-29"}, {"class": "x", "small": 1}, {"inner": {"other": 1}}]
)
def test_fields_that_pass_travel_as_written(src, fields):
    out = publish(src, dataset(fields))
    assert repr(json.loads((out / "a/tests/.ng/task_data.json").read_text())) == repr(fields)


@pytest.mark.exhaustive
@pytest.mark.parametrize("fields", [{"n": "3"}, {"n": True}, {"day": "soon"}, {"other": 1}])
def test_fields_that_fail_are_named(src, fields):
    text = refusal(src, dataset(fields))
    assert codes(text) == ["bad-task-data"]
    assert f"TaskData: {next(iter(fields))}:" in text
    assert "a/task_data.json:1 (task a)" in text


@pytest.mark.parametrize(
    ("fields", "key"), [({"kind": "x"}, "kind"), ({"big": 1, "small": "no"}, "small")]
)
def test_a_key_that_the_model_does_not_read_is_refused(src, fields, key):
    assert f"{key}: not a field of the model" in refusal(src, dataset(fields))


def test_a_key_that_a_validator_consumes_is_read(src):
    model = f"""{MODEL}
    @__import__("pydantic").model_validator(mode="before")
    def rename(cls, data):
        return {{"n" if key == "old" else key: value for key, value in data.items()}}
"""
    assert names(publish(src, dataset({"old": 1}, model))) == ["a"]
    for key in ("other", "kind"):
        assert f"{key}: not a field" in refusal(src, dataset({key: "x"}, model))


def test_a_task_without_fields_must_pass_too(src):
    model = MODEL.replace("n: int = 5", "n: int")
    assert "n: Field required" in refusal(src, {"a": gym_task(), "task_data.py": model})


def test_rows_are_checked_at_their_line(src):
    assert "tasks.jsonl:2 (task r2)" in refusal(src, template({"task_data.py": MODEL}))


@pytest.mark.parametrize(
    ("text", "code"), [("[]", "bad-json"), ("{", "bad-json"), ('{"_ng_a": 1}', "reserved-field")]
)
def test_a_bad_file_is_refused_without_a_model(src, text, code):
    assert codes(refusal(src, {"a": gym_task({"task_data.json": text})})) == [code]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("\nimport absent", "task_data.py:2"),
        ("\nraise SystemExit(0)", "SystemExit"),
        ("\ndef", "task_data.py:2"),
        ("", "no pydantic model named TaskData"),
        ("class TaskData: ...", "no pydantic model named TaskData"),
    ],
)
def test_a_broken_model_is_refused(src, model, said):
    text = refusal(src, dataset({}, model))
    assert codes(text) == ["bad-model"]
    assert said in text


@pytest.mark.parametrize("error", ["KeyError", "SystemExit"])
def test_a_validator_that_raises_is_refused(src, error):
    model = f"{MODEL}\n    def model_post_init(self, _):\n        raise {error}('why')"
    text = refusal(src, dataset({}, model))
    assert codes(text) == ["bad-task-data"]
    assert error in text


def test_modules_of_one_name_never_mix(tmp_path):
    model = "from pydantic import BaseModel\nfrom kinds import T\nclass TaskData(BaseModel): n: T"
    for folder, kind, value in (("one", "int", 1), ("two", "str", "x")):
        content = dataset({"n": value}, model) | {"kinds.py": f"T = {kind}"}
        assert names(publish(tmp_path / folder, content)) == ["a"]
    assert not {"kinds", "task_data"} & sys.modules.keys()
