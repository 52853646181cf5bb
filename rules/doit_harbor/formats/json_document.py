"""The JSON report. Fields may be added; none is removed or changed within a version."""

from collections.abc import Iterable
from typing import Any

from harbor_publisher.diagnostics import Cause, rejoined, relative

from ..build import Build

VERSION = 1


def document(
    ok: bool, harbor: str | None, builds: Iterable[tuple[Build, list[Cause]]], base: str
) -> dict[str, Any]:
    datasets = [_dataset(build, found, base) for build, found in builds]
    return {"version": VERSION, "ok": ok, "harbor": harbor, "datasets": _as_text(datasets)}


def _dataset(build: Build, found: list[Cause], base: str) -> dict[str, Any]:
    built = sorted(build.built)
    return {
        "name": build.name,
        "source": relative(build.source.folder, base),
        "output": relative(build.output.path, base),
        "ok": build.ok,
        "tasks": len(build.source.tasks),
        "built": built,
        "up_to_date": len(build.records) - len(built),
        "failed": sorted(build.failed_tasks),
        "shims": sum(build.records[task].built.shim for task in built),
        "solve_scripts": sum(build.records[task].built.answer for task in built),
        "published": "publish" in build.reached and bool(build.changes),
        "changes": [c._replace(path=relative(c.path, base))._asdict() for c in build.changes],
        "trials": build.trials and build.trials._asdict(),
        "notes": [build.note] if build.note else [],
        "diagnostics": [_diagnostic(cause, base) for cause in found],
    }


def _diagnostic(cause: Cause, base: str) -> dict[str, Any]:
    places = [
        {"path": relative(p.path, base), "line": p.line, "task": p.task or None, "detail": p.detail}
        for p in cause.problems
    ]
    return {
        "severity": cause.severity,
        "code": cause.code,
        "message": cause.message,
        "help": cause.help,
        "places": places,
    }


def _as_text(value: Any) -> Any:
    """With file names as they read in a UTF-8 locale, whatever this one is."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return rejoined(value) if isinstance(value, str) else value
