"""Check a task's fields against the dataset's pydantic model, TaskData."""

import importlib
import json
import os
import traceback
from typing import Any

from .problems import Problem, Refused, collecting, first_line, raise_any, refused
from .reading import MAX_DATA, decode, read_bytes
from .user_modules import UserModules


class Models:
    """The task_data.py modules of one run, each imported once."""

    def __init__(self) -> None:
        self._loaded: dict[str, _Model] = {}

    def check(self, fields: dict[str, Any], homes: list[str], data_file: str) -> dict[str, str]:
        """Refuse fields that fail the nearest model; return the files that the verdict rests on."""
        inputs: dict[str, str] = {}
        for home in homes:
            path = f"{home}/task_data.py"
            if home not in self._loaded and os.path.lexists(path):
                self._loaded[home] = _Model(path)
            if model := self._loaded.get(home):
                model.check(fields, data_file)
                return inputs | model.modules.inputs
            inputs[path] = ""
        return inputs


class _Model:
    def __init__(self, path: str) -> None:
        from pydantic import BaseModel

        self.modules = UserModules(os.path.dirname(path))
        self._path = path
        self._broken: list[Problem] = []
        try:
            if not os.path.isfile(path):
                raise ImportError("it is not a regular file")
            with self.modules.active():
                self._model: Any = getattr(importlib.import_module("task_data"), "TaskData", None)
        except (Exception, SystemExit) as error:
            file, line = self._raised_at(error)
            with collecting(self._broken):
                if isinstance(error, SyntaxError | ValueError):
                    decode(read_bytes(file, MAX_DATA), file)  # Says so, if that is the cause.
                message = f"task_data.py failed to import: {_describe(error)}"
                raise refused("bad-model", file, message, line) from None
            return
        if not (isinstance(self._model, type) and issubclass(self._model, BaseModel)):
            message = "task_data.py has no pydantic model named TaskData"
            self._broken.append(Problem("bad-model", path, message))

    def check(self, fields: dict[str, Any], data_file: str) -> None:
        from pydantic import ValidationError

        raise_any(self._broken)
        faults: dict[str, str] = {}
        try:
            with self.modules.active():
                self._model.model_validate_json(json.dumps(fields), strict=True)
        except ValidationError as error:
            faults = field_errors(error.errors())
        except (Exception, SystemExit) as error:
            file, line = self._raised_at(error)
            message = f"TaskData raised {_describe(error)} ({os.path.basename(file)}:{line})"
            cure = "mend the fields, or have the validator raise ValueError"
            raise refused("bad-task-data", data_file, message, help=cure) from None
        for key in sorted(fields.keys() - self._keys()):
            faults[key] = "not a field of the model"
        if faults:
            message = f"the fields fail TaskData: {one_line(faults)}"
            raise Refused(Problem("bad-task-data", data_file, message))

    def _keys(self) -> set[str]:
        keys = set()
        for name, field in self._model.model_fields.items():
            aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
            keys |= {name, field.alias, *(getattr(a, "path", [a])[0] for a in aliases)}
        return keys

    def _raised_at(self, error: BaseException) -> tuple[str, int]:
        """The innermost line of the user's code."""
        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        own = [(file, line or 1) for file, line in places if file in self.modules.inputs]
        return own[-1] if own else (self._path, 1)


def field_errors(errors: list[Any]) -> dict[str, str]:
    """The message of each field in a pydantic error."""
    return {".".join(map(str, error["loc"])): " ".join(error["msg"].split()) for error in errors}


def one_line(faults: dict[str, str]) -> str:
    return "; ".join(f"{field}: {fault}" if field else fault for field, fault in faults.items())


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
