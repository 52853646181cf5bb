"""Files that BuildKit would take from another task, once they are given out.

BuildKit reuses a file from an earlier build whose context had the same name, if the file's path,
size, mode and mtime match. Harbor gives all contexts the same few names, and its hub and
`git archive` give all files one mtime. Docker 20.10 treats the Dockerfile itself in the same way.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from stat import S_IXUSR

from ..base.codes import WARNINGS
from ..base.diagnostics import some
from ..base.problems import Problem
from ..base.reading import MIB
from ..model.compose import project_of
from ..model.containers import containers
from ..model.entries import Content, is_file
from ..model.plan import Plan
from ..model.summary import Summary
from .context import context_sources, ignore_file, reachable_instructions, takes
from .dockerfile import stages

_DIGEST_LENGTH = 12
MIXED_UP = "mixed-up-file"
_MESSAGE = (
    "tasks have files of one path and size, but other bytes, so Docker can build one task with"
    " another's file after a download from Harbor's hub or from git"
)
_DOCKERFILE = "d"
"""The end of the size and mode of a file that is built, and not only copied."""


def build_inputs(plan: Plan, content: Content) -> str:
    """List the digest, the size and mode, and the path of each file that Harbor's builds read.

    The list is one string, because a run keeps it in memory for every task.
    """
    found = set()
    for context, dockerfile in _builds(plan):
        for path in (dockerfile, *_copied_files(plan, context, dockerfile)):
            mode, digest = content[path]
            # The hub keeps no more of a mode than whether the file is executable.
            stat = f"{plan.entries[path].published_size}{'x' if mode & S_IXUSR else ''}"
            stat += _DOCKERFILE if path == dockerfile else ""
            in_cache = f"{posixpath.basename(context)}/{path.removeprefix(f'{context}/')}"
            found.add(f"{digest[:_DIGEST_LENGTH]} {stat} {in_cache}")
    return "\0".join(sorted(found))


def mixed_up_files(
    summaries: Mapping[str, Summary], dockerfiles: bool = False
) -> Iterator[Problem]:
    """Yield a problem for each file that has other bytes elsewhere, at the same path and size.

    Only an old Docker mixes up the `dockerfiles` themselves.
    """
    digests = defaultdict(set)
    for inputs in {summary.build_inputs for summary in summaries.values()}:
        for digest, stat, path in _parse(inputs):
            if dockerfiles or not stat.endswith(_DOCKERFILE):
                digests[stat, path].add(digest)
    colliding: dict[tuple[str, str], dict[str, None]] = {
        file: {} for file, found in digests.items() if len(found) > 1
    }
    for id in sorted(summaries) if colliding else ():
        for _, stat, path in _parse(summaries[id].build_inputs):
            if (stat, path) in colliding:
                colliding[stat, path][id] = None
    help = WARNINGS[MIXED_UP]
    if any(path.startswith("tests/") for _, path in colliding):
        help = help.replace("(repository)", "(repository, verifiers=True)")
    for (_, path), ids in colliding.items():
        detail = f"{path} collides in {some(list(ids), 10)}"
        for id in ids:
            yield Problem(MIXED_UP, "", _MESSAGE, task=id, help=help, detail=detail, entry=path)


def _parse(inputs: str) -> list[list[str]]:
    return [line.split(" ", 2) for line in inputs.split("\0") if line]


def _builds(plan: Plan) -> set[tuple[str, str]]:
    """Return the context and the Dockerfile of each image that is built for a trial."""
    found: set[tuple[str, str]] = set()
    for container in containers(plan.entries, plan.config):
        builds = project_of(plan.entries, container).builds
        found.update((build.context, build.dockerfile) for build in builds if not build.inline)
    # The task's own folder is a safe context, since no other task's has its name.
    return {(top, path) for top, path in found if top != "." and is_file(plan.entries, path)}


def _copied_files(plan: Plan, context: str, dockerfile: str) -> Iterator[str]:
    sources = set(
        context_sources(reachable_instructions(stages(plan.entries[dockerfile].head(MIB))))
    )
    if not sources:
        return
    _, ignored = ignore_file(plan.entries, context, dockerfile)
    for path in plan.entries:
        if path.startswith(f"{context}/") and is_file(plan.entries, path):
            relative = path.removeprefix(f"{context}/")
            if any(takes(source, relative) for source in sources) and not ignored.excludes(
                relative
            ):
                yield path
