"""Checks of what Harbor builds a task's images from. Where in doubt, they are silent."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from stat import S_ISDIR

from ..base.ignores import docker_rules
from ..base.names import to_file_name
from ..base.problems import Problem
from ..base.reading import MIB, lookup
from ..images.dockerfile import Instruction, stages
from ..model.entries import is_file
from ..model.plan import Plan
from ..model.schema import is_separate
from ..plan.packaging import rules_in
from ..source.reader import Reads

_DEFINITION = re.compile(
    r"environment/(Dockerfile|docker-compose\.yaml|Containerfile|[^/]*\.(def|sif))"
)
_NEAR_MISS = re.compile(r"environment/(dockerfile(\.txt)?|(docker-)?compose\.ya?ml)", re.IGNORECASE)
_NOT_A_PLAIN_PATH = re.compile(r"""[$*?[\\"'`]|^<<|://|^git@""")


def definition(plan: Plan, reads: Reads) -> Iterator[Problem]:
    if lookup(plan.config, "environment", "docker_image"):
        return
    files = [path for path in plan.authored if path.startswith("environment/")]
    if not files:
        message = (
            "the task has no environment, so `harbor run` skips it or cannot build it,"
            " and `harbor publish` fails for the whole dataset"
        )
        yield Problem("no-environment", plan.entries["task.toml"].origin, message)
    elif not any(map(_DEFINITION.fullmatch, files)):
        for path in filter(_NEAR_MISS.fullmatch, files):
            message = f"Harbor does not look for {path}, so it finds no definition"
            yield Problem("misnamed-environment", plan.entries[path].origin, message)


def copied_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    contexts = {"environment": lookup(plan.config, "environment")}
    if is_separate(plan.config):
        contexts["tests"] = lookup(plan.config, "verifier", "environment")
    for context, table in contexts.items():
        dockerfile = plan.authored.get(f"{context}/Dockerfile")
        compose = plan.authored.get(f"{context}/docker-compose.yaml")
        if not dockerfile or lookup(table, "docker_image"):
            continue
        if compose and re.search(rb"\b(context|dockerfile|build|image)\s*:", compose.head(MIB)):
            continue  # It may build from another folder, or not at all.
        for instruction in _built(stages(dockerfile.head(MIB))):
            for source in _sources(instruction):
                if fault := _fault(plan, context, source):
                    message = f"{instruction.name} {source}: {fault[1]}"
                    yield Problem(fault[0], dockerfile.origin, message, instruction.line)


def _built(found: list[list[Instruction]]) -> Iterator[Instruction]:
    """The instructions of the last stage and of those that it needs. BuildKit skips the others."""
    needed = {str(len(found) - 1)}
    for index, stage in reversed([*enumerate(found)]):
        words = stage[0].value.lower().split()
        if needed & {str(index), *(words[-1:] if "as" in words else ())}:
            needed.update([word for word in words if not word.startswith("--")][:1])
            for instruction in stage:
                needed.update(re.findall(r"from=([^\s,]+)", instruction.value.lower()))
                yield instruction


def _sources(instruction: Instruction) -> list[str]:
    if instruction.name not in ("COPY", "ADD"):
        return []
    flags = re.match(r"(--\S+\s+)*", instruction.value)
    assert flags
    if "--from" in flags[0]:
        return []
    rest = instruction.value[flags.end() :]
    words = [] if re.search("[\"'\\\\]|<<", rest) else rest.split()
    if rest.startswith("["):
        with suppress(ValueError):
            words = list(map(str, json.loads(rest)))
    return [word for word in words[:-1] if not _NOT_A_PLAIN_PATH.search(word)]


def _fault(plan: Plan, context: str, source: str) -> tuple[str, str] | None:
    relative = to_file_name(posixpath.normpath(f"/{source}").lstrip("/"))
    path, fails = f"{context}/{relative}", "so the image does not build"
    if not relative:
        return None
    if path not in plan.entries:
        return "missing-copy-source", f"{context}/ has no such file, {fails}"
    files = [path]
    if S_ISDIR(plan.entries[path].mode):
        files = [p for p in plan.entries if p.startswith(f"{path}/") and is_file(plan.entries, p)]
    if not files:
        return (
            "empty-copy-source",
            f"it holds no file, and git and Harbor's packager drop it, {fails}",
        )
    if (gitignore := rules_in(plan.entries, ".gitignore")) and all(map(gitignore.lists, files)):
        return "missing-copy-source", f"the task's .gitignore keeps it out of the package, {fails}"
    for name in ("Dockerfile.dockerignore", ".dockerignore"):
        if ignore := plan.authored.get(f"{context}/{name}"):
            rules = docker_rules(ignore.head(MIB).decode("utf-8-sig", errors="replace"))
            if all(rules.lists(p.removeprefix(f"{context}/")) for p in (path, *files)):
                return "missing-copy-source", f"{name} hides it, {fails}"
            break
    return None
