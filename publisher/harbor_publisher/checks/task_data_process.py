"""The process in which a dataset's task_data.py runs. `task_data.Validation` starts it."""

import importlib
import json
import os
import pickle
import signal
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from pydantic import BaseModel, ValidationError

from ..base.names import inside
from ..base.problems import Problem, Refused, field_errors, first_line, one_line, refused
from ..base.processes import die_with
from ..base.reading import MAX_DATA, decode, read_bytes
from ..model.keys import key_of
from ..source.discover import TaskSource
from ..source.rows import parse_fields, read_fields

Validated = list[Problem] | str
_UNKNOWN = "not a field of the model"


def main(parent: int, replies: int) -> None:
    """Each model gets a fork of its own, so that two modules of one name never mix."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    die_with(parent)
    me = os.getpid()
    for path, tasks in pickle.load(sys.stdin.buffer).items():
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        die_with(me)
        verdicts = _validate_all(path, sorted(tasks))
        with open(replies, "wb") as file:
            pickle.dump(verdicts, file)
        sys.stdout.flush()
        os._exit(0)
    os._exit(0)


def _validate_all(path: str, tasks: list[tuple[TaskSource, str]]) -> dict[str, Validated]:
    try:
        model = _load(path)
    except Refused as refusal:
        return {task.id: refusal.problems for task, _ in tasks}
    return {task.id: _validate(model, path, task, file) for task, file in tasks}


def _load(path: str) -> type[BaseModel]:
    _import_from(os.path.dirname(path))
    try:
        if not os.path.isfile(path):
            raise ImportError("it is not a regular file")
        model = getattr(importlib.import_module("task_data"), "TaskData", None)
        if isinstance(model, type) and issubclass(model, BaseModel):
            # In a subclass, so that nested models keep their own setting.
            changes = {"model_config": {"extra": "forbid"}, "__module__": model.__module__}
            return type(model.__name__, (model,), changes)
    except BaseException as error:
        file, line = _raised_at(error, path)
        if isinstance(error, SyntaxError | ValueError):
            decode(read_bytes(file, MAX_DATA), file)  # Says so, if that is the cause.
        message = f"task_data.py failed to import: {_describe(error)}"
        raise refused("bad-model", file, message, line) from None
    raise refused("bad-model", path, "task_data.py has no pydantic model named TaskData")


def _import_from(folder: str) -> None:
    """Put the folder first on the import path. Skip its __pycache__, which can miss an edit."""
    usual = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if inside(self.path, folder) and "/site-packages/" not in self.path:
            return self.source_to_code(self.get_data(self.path), self.path)
        return usual(self, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.path.insert(0, folder)


def _validate(model: type[BaseModel], path: str, task: TaskSource, file: str) -> Validated:
    try:
        fields = parse_fields(read_bytes(file, MAX_DATA), file, []) if file else {}
        if task.row:
            fields = read_fields(task.place[0], task.row, [])
    except Refused as refusal:
        return refusal.problems
    faults = dict.fromkeys(_unread_keys(model, fields), _UNKNOWN)
    try:
        model.model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        extra = [
            e["loc"][0]
            for e in error.errors()
            if e["type"] == "extra_forbidden" and not e["loc"][1:]
        ]
        faults = field_errors(error.errors()) | faults | dict.fromkeys(map(str, extra), _UNKNOWN)
    except BaseException as error:
        where, line = _raised_at(error, path)
        message = f"TaskData raised {_describe(error)} ({os.path.basename(where)}:{line})"
        advice = "fix the fields, or have the validator raise ValueError"
        return [Problem("bad-task-data", file, message, help=advice)]
    if faults:
        return [Problem("bad-task-data", file, f"the fields fail TaskData: {one_line(faults)}")]
    return key_of(fields) if file else ""


def _unread_keys(model: type[BaseModel], fields: dict[str, Any]) -> list[str]:
    """List the keys that pydantic overlooks in JSON: a name beside its alias, or a second alias."""
    validators = model.__pydantic_decorators__.model_validators.values()
    if any(validator.info.mode != "after" for validator in validators):
        return []  # The model gets what they return, and pydantic's check of a dict is exact.
    config, read = model.model_config, set()
    for name, field in model.model_fields.items():
        alias = field.validation_alias if config.get("validate_by_alias", True) else None
        keys = [getattr(one, "path", [one])[0] for one in getattr(alias, "choices", [alias])]
        if alias is None or config.get("populate_by_name") or config.get("validate_by_name"):
            keys.append(name)
        read.add(next((key for key in keys if key in fields), None))
    return sorted(key for key in fields if key not in read)


def _raised_at(error: BaseException, path: str) -> tuple[str, int]:
    """Return the innermost line of the error's traceback that is in the model's folder."""
    places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if inside(file, os.path.dirname(path)) and "/site-packages/" not in file:
            return file, line or 1
    return path, 1


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
