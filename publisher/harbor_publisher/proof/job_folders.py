"""Harbor writes its jobs to these folders. Only each task's last failure is kept."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..base.filesystem import remove
from ..base.problems import os_errors
from .host import blanked

_LOGS = (".txt", ".log", ".json")


class JobFolders:
    def __init__(self, top: str) -> None:
        self._top, self._failed = top, f"{top}/failed"
        self._renewed: set[str] = set()

    def begin(self) -> str:
        """Return a new folder for this run's jobs."""
        self.end()
        with os_errors("write-failed", self._top):
            os.makedirs(self._top, exist_ok=True)
            return tempfile.mkdtemp(prefix="", dir=self._top)

    def end(self) -> None:
        with suppress(OSError):  # The Harbor of a killed run may still be writing there.
            for name in set(os.listdir(self._top)) - {"failed"}:
                remove(f"{self._top}/{name}")

    def keep(self, task_id: str, evidence: Path, secrets: list[str]) -> str:
        """Copy a failed trial's folder or a job's log, in place of what an earlier run kept."""
        folder = f"{self._failed}/{task_id}"
        copy = f"{folder}/{evidence.name}"
        with os_errors("write-failed", folder):
            if task_id not in self._renewed:
                remove(folder)
                self._renewed.add(task_id)
            os.makedirs(folder, exist_ok=True)
            if evidence.is_dir():
                with suppress(shutil.Error):  # A container may leave files that cannot be read.
                    shutil.copytree(evidence, copy, symlinks=True)
            else:
                shutil.copy(evidence, copy)
            if secrets:
                _blank_logs(Path(folder), secrets)
        return copy if evidence.is_dir() else folder

    def keep_failures(self, is_wanted: Callable[[str], bool]) -> None:
        with suppress(OSError):
            for id in os.listdir(self._failed):
                if not is_wanted(id):
                    remove(f"{self._failed}/{id}")
        for folder in (self._failed, self._top):
            with suppress(OSError):
                os.rmdir(folder)


def _blank_logs(folder: Path, secrets: list[str]) -> None:
    for log in folder.rglob("*"):
        if log.suffix in _LOGS and log.is_file() and not log.is_symlink():
            text = log.read_text(errors="surrogateescape")
            if (safe := blanked(text, secrets)) != text:
                log.unlink()  # The container may have made it read-only.
                log.write_text(safe, errors="surrogateescape")
