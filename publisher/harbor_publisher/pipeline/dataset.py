"""Steps for the dataset as a whole, before any task is built and after all are."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack

from ..base.names import inside
from ..base.problems import collecting, raise_any, refused
from ..base.reading import lookup
from ..harbor.loader import Harbor
from ..images.catalogue import image_facts
from ..model.layout import MANIFEST, ROOT_FOLDERS
from ..options import Options, SharedLayer
from ..output.place import Output, check_movable, check_place, owned
from ..output.work import acquire, borrowed, folds, release
from ..plan.root import Root, alike_ids, read_manifest
from ..release.versions import version_facts
from ..source.discover import Source, clash
from ..source.reader import Reader, git_facts


def preflight(source: Source, options: Options) -> None:
    """Refuse a source with no task, and an output in the wrong place. This writes nothing."""
    folders = {task.folder for task in source.tasks.values()}
    check_place(Output(options.output), source.folder, folders)
    locks = filter(None, [options.lock, options.images and options.images.lock])
    for lock in locks:
        if inside(lock, options.output) or inside(lock, Output(options.output).work):
            hint = "keep it beside dodo.py, and commit it"
            raise refused("bad-lock", lock, "the lock is inside the output", help=hint)
    for layer in options.shared:
        _check_layer(layer, options.output)
    if not folders:
        raise_any(source.problems)


def _check_layer(layer: SharedLayer, output: str) -> None:
    if not os.path.lexists(layer.path):
        hint = "fix Shared(...): its path is relative to dodo.py"
        raise refused("bad-layer", layer.path, "the layer does not exist", help=hint)
    into_folder = not layer.into or layer.into in ROOT_FOLDERS
    if into_folder and os.path.isfile(layer.path):
        raise refused("bad-layer", layer.path, "the layer is a file, where a folder is needed")
    if os.path.isdir(layer.path) and not into_folder and "/" not in layer.into:
        raise refused("bad-layer", layer.path, f"the layer is a folder, but {layer.into} is a file")
    below = inside(output, layer.path)
    top = output[len(layer.path) + 1 :].partition("/")[0]
    if inside(layer.path, output) or (below and (layer.into or top in ROOT_FOLDERS)):
        raise refused("bad-output", output, "the output overlaps a shared layer")


def hold_output(
    source: Source,
    options: Options,
    held: ExitStack,
    command: str,
    before_waiting: Callable[[], None] = lambda: None,
    keep_work: bool = True,
) -> bool:
    """Lock the output for as long as `held`. Returns whether this run had to wait."""
    preflight(source, options)
    output, waited = Output(options.output), False
    check_movable(output)
    if keep_work:
        descriptor, waited = acquire(output, command, before_waiting)
        held.callback(release, descriptor)
    else:
        held.enter_context(borrowed(output, command))
    owned(output)
    message = "ids differ only in case or Unicode form, which the output's file system folds"
    folded = [same for same in alike_ids(source) if folds(output, [task.id for task in same])]
    raise_any([clash("duplicate-id", message, same, source.root) for same in folded])
    return waited


def open_reader(
    source: Source,
    options: Options,
    targets: Collection[str] = (),
    declared: Collection[str] = (),
    releasing: bool = False,
) -> Reader:
    """Start one look at the dataset. `targets` are the paths that its `after` tasks make.

    `declared` has the ids whose change is declared a reuse. With `releasing`, changed tasks get
    their next versions. Without it, they are drafts.
    """
    reader = Reader(options, source.root)
    reader.facts |= git_facts(source, options, targets)
    if options.lock:
        reader.facts |= version_facts(reader, declared, releasing)
    if options.images:
        reader.facts |= image_facts(reader, options.images)
    return reader


def hub_name(source: Source, options: Options) -> str | None:
    """Return the name that the dataset would have on Harbor's hub."""
    name: str | None = None
    with collecting([]):
        if manifest := read_manifest(source, options):
            name = lookup(manifest.data, "dataset", "name")
    return name


def check_manifest(harbor: Harbor | None, root: Root | None) -> None:
    """Refuse the published manifest if Harbor does not read it."""
    if harbor and root and root.manifest and MANIFEST in root.entries:
        data = root.entries[MANIFEST].data or b""
        if complaint := harbor.check_manifest(data.decode()):
            line = root.manifest.line(*complaint.key)
            raise refused("harbor-refused", root.manifest.path, complaint.message, line)
