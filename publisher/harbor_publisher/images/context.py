"""Which files a Dockerfile takes from its build context."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from ..base.reading import MIB
from ..model.compose import Build
from ..model.entries import Entries, is_file
from .dockerfile import Instruction, copy_sources, flags
from .dockerignore import DockerRules, docker_rules, pattern


def dockerfile_of(entries: Entries, build: Build) -> bytes:
    """Return the text of a build's Dockerfile, which is empty if the task lacks the file."""
    if build.inline:
        return build.inline.encode()
    return entries[build.dockerfile].head(MIB) if is_file(entries, build.dockerfile) else b""


def ignore_file(entries: Entries, context: str, dockerfile: str = "") -> tuple[str, DockerRules]:
    """Return the path and rules of the ignore file that Docker reads, or "" and no rules."""
    for start in (dockerfile or f"{context}/Dockerfile", f"{context}/"):
        if is_file(entries, path := posixpath.normpath(f"{start}.dockerignore")):
            return path, docker_rules(entries[path].text(MIB))
    return "", docker_rules("")


def cleaned(source: str) -> str:
    """Turn the source of a COPY into a path in the context. The whole context is ""."""
    return posixpath.normpath(f"/{source}").lstrip("/")


def takes(source: str, path: str) -> bool:
    """Return whether a COPY of `source` names the file at `path`, or a folder above it."""
    return bool(reach(source, path))


def reach(source: str, path: str) -> set[int]:
    """Return the length of `path`, or of each folder above it, if `source` names that."""
    relative = cleaned(source)
    # In a COPY, two stars mean no more than one.
    return pattern(re.sub(r"\*+", "*", relative)).ends(path) if relative else {0}


def context_sources(instructions: Iterable[Instruction]) -> Iterator[str]:
    """Yield the paths and globs that are copied or mounted. It is "." where that is not known."""
    for instruction in instructions:
        sources = copy_sources(instruction)
        for source in ["."] if sources is None else sources:
            yield posixpath.dirname(source.partition("**")[0]) if "**" in source else source
        for flag in flags(instruction):
            if flag.startswith("--mount="):
                options = flag.removeprefix("--mount=").split(",")
                mount = dict(option.partition("=")[::2] for option in options)
                source = mount.get("source") or mount.get("src") or "."
                if mount.get("type", "bind").strip("\"'") == "bind" and "from" not in mount:
                    yield "." if {*source} & {*"$\"'"} else source


def reachable_instructions(stages: list[list[Instruction]]) -> Iterator[Instruction]:
    """Yield the instructions of the last stage and those that it needs. BuildKit skips the rest."""
    needed = {str(len(stages) - 1)}
    for index, stage in reversed(list(enumerate(stages))):
        base, name = base_and_name(stage)
        if str(index) in needed or (name and name in needed):
            needed.add(base)
            for instruction in stage:
                for flag in flags(instruction):
                    needed.update(re.findall(r"from=([^,]+)", flag.lower()))
                yield instruction


def base_and_name(stage: list[Instruction]) -> tuple[str, str]:
    """Return what a stage is built from, and its own name or "", in lower case."""
    words = [word for word in stage[0].value.lower().split() if not word.startswith("--")]
    return "".join(words[:1]), "".join(words[2:3])
