"""This finds files that BuildKit would take from another task, after a download from the hub.

BuildKit reuses a file from an earlier build whose context had the same name, if the file's path,
size, mode and mtime match. Harbor gives all contexts the same few names, and its hub sets every
mtime to 0. Docker 20.10 treats the Dockerfile itself in the same way.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from stat import S_IXUSR

from ..base.problems import Problem
from ..base.reading import MIB
from ..model.containers import containers
from ..model.entries import Content, is_file
from ..model.plan import Plan
from ..model.summary import Summary
from . import compose
from .context import built, context_sources, ignore_file, takes
from .dockerfile import stages

_DIGEST_LENGTH = 12
MIXED_UP = "mixed-up-file"
_PIN_VERIFIERS = (
    "pin the images with Images(repository, verifiers=True) and `doit images`;"
    " silence this only if neither the hub nor git gives the tasks out"
)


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
            in_cache = f"{posixpath.basename(context)}/{path.removeprefix(f'{context}/')}"
            found.add(f"{digest[:_DIGEST_LENGTH]} {stat} {in_cache}")
    return "\0".join(sorted(found))


def mixed_up_files(summaries: Mapping[str, Summary]) -> Iterator[Problem]:
    """Yield a problem for each file that has other bytes elsewhere, at the same path and size."""
    digests = defaultdict(set)
    for inputs in {summary.build_inputs for summary in summaries.values()}:
        for digest, stat, path in _parse(inputs):
            digests[stat, path].add(digest)
    if all(len(found) == 1 for found in digests.values()):
        return
    for id, summary in sorted(summaries.items()):
        files = _parse(summary.build_inputs)
        for path in sorted({path for _, stat, path in files if len(digests[stat, path]) > 1}):
            docker = "Docker 20.10" if path.endswith("Dockerfile") else "Docker"
            message = (
                f"another task's {path} has the same size and other bytes, so {docker} can build"
                " with the wrong one after a download from Harbor's hub"
            )
            help = _PIN_VERIFIERS if path.startswith("tests/") else ""
            yield Problem(MIXED_UP, "", message, task=id, help=help, entry=path)


def _parse(inputs: str) -> list[list[str]]:
    return [line.split(" ", 2) for line in inputs.split("\0") if line]


def _builds(plan: Plan) -> set[tuple[str, str]]:
    """Return the context and the Dockerfile of each image that is built for a trial."""
    found: set[tuple[str, str]] = set()
    for container in containers(plan.entries, plan.config):
        main = {}
        if file := plan.entries.get(container.compose):
            found.update(compose.builds(file, container.folder))
            main = compose.services(file).get("main", {})
        if "build" not in main:
            found.add((container.folder, container.built_dockerfile))
    # The task's own folder is a safe context, since no other task's has its name.
    return {(top, path) for top, path in found if top != "." and is_file(plan.entries, path)}


def _copied_files(plan: Plan, context: str, dockerfile: str) -> Iterator[str]:
    sources = set(context_sources(built(stages(plan.entries[dockerfile].head(MIB)))))
    if not sources:
        return
    _, ignored = ignore_file(plan.entries, context)
    for path in plan.entries:
        if path.startswith(f"{context}/") and is_file(plan.entries, path):
            relative = path.removeprefix(f"{context}/")
            if any(takes(source, relative) for source in sources) and not ignored.lists(relative):
                yield path
