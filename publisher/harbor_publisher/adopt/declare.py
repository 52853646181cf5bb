"""Choose the name, the output and the settings of each dataset in dodo.py."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..base.problems import collecting
from ..model.layout import MANIFEST, MARKER, is_leftover
from ..options import Options, SharedLayer
from ..plan.manifest import Manifest
from ..source.rows import ROWS_FILE
from ..source.search import has, is_task

OLD_OUTPUT = ("/dist/",)
"""The folder in which the user's own scripts may have built tasks, which are not sources."""
_README_OR_LICENCE = re.compile(r"README\.md|(LICEN[CS]E|COPYING|NOTICE)(-\w+)?(\.md|\.txt)?")


class Declared(NamedTuple):
    """One `Dataset` of dodo.py. Its paths are relative to the repo."""

    source: str
    output: str
    name: str
    exclude: tuple[str, ...] = ()
    sync_digests: bool = False
    extra_files: tuple[str, ...] = ()
    layer: str = ""
    select: tuple[str, ...] | None = None
    """Patterns for the tasks that take the layer."""
    lacks_names: bool = False
    own_images: tuple[str, ...] = ()
    """The images that the repo seems to build itself."""
    is_generated: bool = False

    def options(self, root: str) -> Options:
        layers = [os.path.join(root, self.layer)] if self.layer else []
        return Options(
            source=os.path.normpath(f"{root}/{self.source}"),
            output=f"{root}/{self.output}",
            dodo=f"{root}/dodo.py",
            exclude=self.exclude,
            shared=tuple(SharedLayer(path, select=self.select) for path in layers),
            all_layers=tuple(layers),
        )


def declare(root: str, sources: Mapping[str, list[str]]) -> list[Declared]:
    """Give each source a name and an output of its own, and exclude the subfolders it maps to."""
    dist = free_name("dist", lambda name: not _holds_only_outputs(f"{root}/{name}"))
    paths = [os.path.relpath(source, root) for source in sources]
    last_parts = [os.path.basename(path) for path in paths]
    datasets: list[Declared] = []
    for source, path, last in zip(sources, paths, last_parts, strict=True):
        words = re.findall(r"\w[\w.-]*", last if last_parts.count(last) == 1 else path)
        name = free_name("-".join(words) or "dataset", lambda n: n in [d.name for d in datasets])
        output = f"{dist}/{name if len(paths) > 1 else 'harbor'}"
        exclude = tuple(f"/{glob.escape(folder)}/" for folder in sources[source])
        if path == "." and dist != "dist":
            exclude += OLD_OUTPUT
        dataset = Declared(path, output, name, exclude)
        if _can_have_root_files(source):
            # Without sync_digests, the first edit of a task makes the manifest stale.
            sync_digests = _will_publish_a_manifest(source)
            extra_files = _readme_and_licences(source)
            dataset = dataset._replace(sync_digests=sync_digests, extra_files=extra_files)
        datasets.append(dataset)
    return datasets


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """Return the first of name, name-harbor, name-harbor-2 and so on that is not taken."""
    numbered = (f"{name}-harbor-{number}" for number in itertools.count(2))
    names = itertools.chain([name, f"{name}-harbor"], numbered)
    return next(itertools.filterfalse(is_taken, names))


def _holds_only_outputs(folder: str) -> bool:
    if not os.path.isdir(folder) or os.path.islink(folder):
        return not os.path.lexists(folder)
    names = [name for name in os.listdir(folder) if not is_leftover(name)]
    return all(name.endswith(".publish") or has(f"{folder}/{name}/{MARKER}") for name in names)


def _can_have_root_files(source: str) -> bool:
    """Tell a dataset from a single task, whose README belongs to the task and not to the root."""
    return os.path.isdir(source) and (not is_task(source) or has(f"{source}/{ROWS_FILE}"))


def _will_publish_a_manifest(source: str) -> bool:
    """Count a broken manifest too, since dodo.py must still be right once it is fixed."""
    with collecting([]):
        return bool(Manifest.read(f"{source}/{MANIFEST}").published)
    return has(f"{source}/{MANIFEST}")


def manifest_in(source: str) -> Manifest | None:
    """Return the manifest that a publish would write. A broken one is for the publish to report."""
    with collecting([]):
        manifest = Manifest.read(f"{source}/{MANIFEST}")
        return manifest if manifest.published else None
    return None


def _readme_and_licences(source: str) -> tuple[str, ...]:
    with os.scandir(source) as entries:
        files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    return tuple(sorted(filter(_README_OR_LICENCE.fullmatch, files)))
