"""The dataset as a whole: what must hold before any task is built, and after all of them."""

from collections.abc import Mapping
from contextlib import ExitStack

from ..base.names import MANIFEST, MARKER
from ..base.problems import raise_any, refused
from ..base.values import Built
from ..harbor.loader import Harbor
from ..options import Options
from ..output.lock import acquire, borrowed, folds, release
from ..output.place import Output, check_movable, check_place, marker, owned
from ..plan.root import Root, alike_ids, plan_root
from ..source.discover import Source, clash


def preflight(source: Source, options: Options) -> None:
    """Refuse a source with no task, and an output in the wrong place. This writes nothing."""
    folders = {task.folder for task in source.tasks.values()}
    check_place(Output(options.output), source.folder, folders)
    if not folders:
        raise_any(source.problems)


def lock(source: Source, options: Options, held: ExitStack, keep_work: bool = True) -> bool:
    """Make the output this run's for as long as `held`. Returns whether it had to wait."""
    preflight(source, options)
    output, waited = Output(options.output), False
    check_movable(output)
    if keep_work:
        descriptor, waited = acquire(output)
        held.callback(release, output, descriptor)
    else:
        held.enter_context(borrowed(output))
    owned(output)
    message = "ids differ only in case or Unicode form, which the output's file system folds"
    folded = [same for same in alike_ids(source) if folds(output, [task.id for task in same])]
    raise_any([clash("duplicate-id", message, same, source.root) for same in folded])
    return waited


def judge_dataset(source: Source, built: Mapping[str, Built], options: Options) -> Root:
    """The plan for the output's root, given the tasks that passed."""
    root = plan_root(source, built, options)
    root.entries[MARKER] = marker([*source.tasks, *root.entries])
    return root


def check_manifest(harbor: Harbor | None, root: Root) -> None:
    """Refuse the published manifest if Harbor does not read it."""
    if harbor and root.manifest and MANIFEST in root.entries:
        data = root.entries[MANIFEST].data or b""
        if complaint := harbor.check_manifest(data.decode()):
            line = root.manifest.line(*complaint.key)
            raise refused("harbor-refused", root.manifest.path, complaint.message, line)
