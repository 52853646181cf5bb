"""Checks of what Harbor builds a task's images from."""

import os
import posixpath
import re
from collections.abc import Iterator
from stat import S_ISDIR

from ..base.names import inside
from ..base.problems import Problem
from ..base.reading import MIB
from ..images.context import (
    cleaned,
    context_sources,
    dockerfile_of,
    ignore_file,
    reachable_instructions,
    takes,
)
from ..images.dockerfile import Instruction, copy_sources, flags, instructions, stages
from ..model.compose import HARBORS_LOGS, Build, Path, is_outside, project_of
from ..model.compose_text import UNKNOWN
from ..model.containers import Container, agent_container, containers, verifier_containers
from ..model.entries import is_file
from ..model.layout import is_leftover
from ..model.plan import Plan
from ..model.schema import steps_of
from ..plan.packaging import rules_in
from ..source.reader import Reads

_DEFINITION = re.compile(r"environment/(Dockerfile|docker-compose\.yaml|[^/]*\.(def|sif))")
_NEAR_MISS = re.compile(
    r"environment/((docker|container)file(\.txt)?|(docker-)?compose\.ya?ml)", re.IGNORECASE
)
_GLOB = re.compile(r"[*?[]")
_ON_EVERY_HOST = ("/dev", "/sys", "/proc", "/run", "/var/run", HARBORS_LOGS)
_SOCKETS = (".sock", ".socket")


def definition(plan: Plan, reads: Reads) -> Iterator[Problem]:
    agent = agent_container(plan.entries, plan.config)
    files = [path for path in plan.authored if path.startswith("environment/")]
    near_misses = list(filter(_NEAR_MISS.fullmatch, files))
    if agent.dockerfile and not agent.compose:
        for path in near_misses:
            if "compose" in path.lower() and not _is_copied(plan, agent, path):
                message = f"Harbor does not look for {path}, so its services never start"
                advice = "name it docker-compose.yaml, or remove it"
                yield Problem(
                    "misnamed-environment", plan.entries[path].origin, message, help=advice
                )
    elif agent.image:
        return
    elif not files:
        message = (
            "the task has no environment, so `harbor run` skips it or cannot build it,"
            " and `harbor publish` fails for the whole dataset"
        )
        yield Problem("no-environment", plan.entries["task.toml"].origin, message)
    elif not any(map(_DEFINITION.fullmatch, files)):
        for path in near_misses:
            message = f"Harbor does not look for {path}, so it finds no definition"
            yield Problem("misnamed-environment", plan.entries[path].origin, message)


def copied_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    problems: list[Problem] = []
    for container in containers(plan.entries, plan.config):
        for build in project_of(plan.entries, as_written(plan, container)).builds:
            # Another check reports a context that is not published. A URL is in no task.
            is_published = build.context == "." or build.context in plan.entries
            if is_published and build.dockerfile in plan.authored:
                problems += _faults_of(plan, build)
    yield from dict.fromkeys(problems)


def mounted_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Find what a compose file takes from this machine, and the published task would lack."""
    for container in containers(plan.entries, plan.config):
        project = project_of(plan.entries, container)
        yield from dict.fromkeys(project.doubts)
        # A missing context lacks its Dockerfile too, and one value has named both.
        lacking: dict[tuple[str, int, str], Path] = {}
        for used in (one for one in project.paths if _stays_behind(plan, reads, one)):
            lacking.setdefault((used.text.path, used.text.line, used.text), used)
        for used in lacking.values():
            text = used.text
            path = text.written if UNKNOWN in used.path else used.path
            message = f"the compose file uses {path:.200}, which is not published"
            yield Problem("unpublished-mount", plan.entries[text.path].origin, message, text.line)


def tests_in_image(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Harbor uploads no tests to a separate verifier that has a Dockerfile of its own."""
    verifiers = verifier_containers(plan.entries, plan.config)
    if not verifiers or steps_of(plan.config):
        return
    main = project_of(plan.entries, as_written(plan, verifiers[0])).services.get("main")
    if not (main and (build := main.build)) or any(main.mounts.values()):
        return
    scripts = [p for p in plan.entries if p.startswith("tests/") and p.endswith("/test.sh")]
    if scripts == ["tests/test.sh"] and build.dockerfile in plan.authored:
        found = list(
            reachable_instructions(stages(dockerfile_of(plan.entries, build), build.target))
        )
        script = posixpath.relpath("/tests/test.sh", f"/{build.context}")
        if found and not any(_may_bring(instruction, script) for instruction in found):
            message = (
                "nothing copies test.sh into the verifier's image, and Harbor does not upload it"
            )
            yield Problem("tests-not-in-image", plan.entries[build.dockerfile].origin, message)


def as_written(plan: Plan, container: Container) -> Container:
    """Take a pin's docker_image out, since that image is what the Dockerfile builds."""
    return container._replace(image="") if container.folder in plan.recipes else container


def _is_copied(plan: Plan, container: Container, path: str) -> bool:
    sources = context_sources(instructions(plan.entries[container.dockerfile].head(MIB)))
    return any(takes(source, posixpath.basename(path)) for source in sources)


def _stays_behind(plan: Plan, reads: Reads, used: Path) -> bool:
    path, text, is_volume = used
    if is_outside(path):
        return not (path.endswith(_SOCKETS) or any(inside(path, top) for top in _ON_EVERY_HOST))
    if path == "." or path in plan.entries:
        return False
    if not is_volume:
        return True
    # Docker makes a folder that is missing, so only what the source has is a fault.
    sources = (f"{reads.task.folder}/{path}", f"{plan.entries[text.path].origin}/../{text}")
    return any(reads.shared("file", os.path.normpath(source)) for source in sources)


def _faults_of(plan: Plan, build: Build) -> Iterator[Problem]:
    origin = plan.entries[build.dockerfile].origin
    faults: dict[str, tuple[str, str] | None] = {}
    for instruction in reachable_instructions(
        stages(dockerfile_of(plan.entries, build), build.target)
    ):
        for source in copy_sources(instruction) or ():
            if source not in faults:
                faults[source] = _fault(plan, build, source)
            if fault := faults[source]:
                message = (
                    f"{instruction.name} {source:.200}: {fault[1]}, so the image does not build"
                )
                yield Problem(fault[0], origin, message, build.lines_above + instruction.line)


def _fault(plan: Plan, build: Build, source: str) -> tuple[str, str] | None:
    if not cleaned(source) or _GLOB.search(source):
        return None  # For BuildKit, a glob may match nothing.
    context = "" if build.context == "." else f"{build.context}/"
    path = context + cleaned(source)
    if path not in plan.entries:
        if leftover := next(filter(is_leftover, path.split("/")), None):
            return "dropped-copy-source", f"a publish leaves out {leftover} by its name"
        return "missing-copy-source", f"{context or 'the published task'} has no such file"
    files = [path]
    if S_ISDIR(plan.entries[path].mode):
        files = [p for p in plan.entries if p.startswith(f"{path}/") and is_file(plan.entries, p)]
    if not files and any(
        p.code == "dropped-bytecode" and inside(p.entry, path) for p in plan.problems
    ):
        return "dropped-copy-source", "it holds only .pyc files, which a publish leaves out"
    if not files:
        return "empty-copy-source", "it holds no file, and git and Harbor's packager drop it"
    if (gitignore := rules_in(plan.entries, ".gitignore")) and all(map(gitignore.excludes, files)):
        return "missing-copy-source", "the task's .gitignore keeps it out of the package"
    file, rules = ignore_file(plan.entries, build.context, build.dockerfile)
    if all(rules.excludes(p.removeprefix(context)) for p in (path, *files)):
        return "missing-copy-source", f"{posixpath.basename(file)} hides it"
    return None


def _may_bring(instruction: Instruction, script: str) -> bool:
    if instruction.name not in ("COPY", "ADD", "RUN"):
        return False
    if "test.sh" in instruction.value or "<<" in instruction.value:
        return True
    if any(flag.startswith(("--from", "--mount")) for flag in flags(instruction)):
        return True
    sources = copy_sources(instruction)
    # An ADD may unpack an archive, or fetch one.
    return sources is None or instruction.name == "ADD" or any(takes(s, script) for s in sources)
