"""Checks of the shared layers across the whole dataset."""

import os
from collections.abc import Iterator
from stat import S_ISREG

from ..base.problems import Problem
from ..model.layout import rendered_name
from ..options import SharedLayer
from ..source.discover import Source, TaskSource
from ..source.reader import Reader


def overridden_files(source: Source, reader: Reader) -> Iterator[Problem]:
    """Find each shared file that reaches no task, since a higher layer always has its path."""
    if source.unselected:
        return  # Another dataset may publish a task that gets the file.
    layers = [_files(reader, layer) for layer in reader.options.shared]

    def overrides(task: TaskSource, index: int, path: str) -> bool:
        if any(path in layers[other] for other in task.layers if other > index):
            return True
        folders = [task.row_folder] if task.has_row_folder else []
        if not (task.row and path == "README.md"):  # A template's README.md is not published.
            folders.append(task.folder)
        return any(os.path.isfile(f"{folder}/{path}") for folder in folders)

    for index, files in enumerate(layers):
        tasks = [task for task in source.tasks.values() if index in task.layers]
        for path, origin in files.items():
            if tasks and all(overrides(task, index, path) for task in tasks):
                message = "every task overrides this shared file, so an edit of it changes nothing"
                yield Problem("overridden-shared-file", origin, message)


def _files(reader: Reader, layer: SharedLayer) -> dict[str, str]:
    """Map a layer's paths in a task to its files. task.toml is merged, so it is left out."""
    listing = reader.shared(f"{'whole' if layer.into else 'layer'}:{layer.path}")
    files = {
        f"{layer.into}/{name}".strip("/"): f"{layer.path}/{name}".rstrip("/")
        for name, status in listing.items()
        if S_ISREG(status.st_mode)
    }
    return {
        path: file for path, file in files.items() if "task.toml" not in (path, rendered_name(path))
    }
