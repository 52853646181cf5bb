"""This works out which files a Dockerfile takes from its build context."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from ..base.reading import MIB
from ..model.entries import Entries, is_file
from .dockerfile import Instruction, copy_sources, flags
from .dockerignore import DockerRules, docker_rules, pattern


def ignore_file(entries: Entries, context: str) -> tuple[str, DockerRules]:
    """Return the path and rules of the ignore file that Docker reads, or "" and no rules."""
    for name in ("Dockerfile.dockerignore", ".dockerignore"):
        if is_file(entries, path := f"{context}/{name}"):
            return path, docker_rules(entries[path].text(MIB))
    return "", docker_rules("")


def cleaned(source: str) -> str:
    """Turn the source of a COPY into a path in the context. The whole context is ""."""
    return posixpath.normpath(f"/{source}").lstrip("/")


def takes(source: str, path: str) -> bool:
    """Return whether a COPY of `source` names the file at `path`, or a folder above it."""
    relative = cleaned(source)
    # In a COPY, two stars mean no more than one.
    return not relative or bool(pattern(re.sub(r"\*+", "*", relative)).ends(path))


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


def built(stages: list[list[Instruction]]) -> Iterator[Instruction]:
    """Yield the instructions of the last stage and those that it needs. BuildKit skips the rest."""
    needed = {str(len(stages) - 1)}
    for index, stage in reversed(list(enumerate(stages))):
        base, name = _base_and_name(stage)
        if str(index) in needed or (name and name in needed):
            needed.add(base)
            for instruction in stage:
                for flag in flags(instruction):
                    needed.update(re.findall(r"from=([^,]+)", flag.lower()))
                yield instruction


def in_last_image(stages: list[list[Instruction]]) -> list[Instruction]:
    """List the instructions of the last stage and of its parent stages, in order."""
    chain = stages[-1:]
    for stage in reversed(stages[:-1]):
        name = _base_and_name(stage)[1]
        if name and name == _base_and_name(chain[-1])[0]:
            chain.append(stage)
    return [instruction for stage in reversed(chain) for instruction in stage]


def _base_and_name(stage: list[Instruction]) -> tuple[str, str]:
    words = [word for word in stage[0].value.lower().split() if not word.startswith("--")]
    return "".join(words[:1]), "".join(words[2:3])
