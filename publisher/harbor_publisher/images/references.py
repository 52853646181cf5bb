"""The images that a Dockerfile stands on or copies from, and the same file with others in."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .dockerfile import Instruction, flags, instructions

_VARIABLE = re.compile(r"\$(?:(\w++)|\{(\w++)(?::?-([^}]*+))?\})")
_ASSIGNMENT = re.compile(r"""(\w++)=("[^"]*+"|'[^']*+'|\S*+)|\S++""")


class Reference(NamedTuple):
    image: str
    """With the defaults of ARGs filled in, and spelled in `full`."""
    written: str
    instruction: Instruction


def full(image: str) -> str:
    """One spelling for each image: `:latest` is implied, and so is Docker's own registry."""
    image = image.removeprefix("docker.io/").removeprefix("library/")
    return image if "@" in image or ":" in image.rpartition("/")[2] else f"{image}:latest"


def references(dockerfile: bytes) -> Iterator[Reference]:
    """Of every stage. The name or number of an earlier stage is no image."""
    defaults: dict[str, str] = {}
    stages = {"scratch"}
    has_begun = False
    for instruction in instructions(dockerfile):
        written = [found for flag in flags(instruction) for found in _sources_in(flag)]
        words = [word for word in instruction.value.split() if not word.startswith("--")]
        if instruction.name == "ARG" and not has_begun:
            for name, value in _ASSIGNMENT.findall(instruction.value):
                defaults[name] = _expanded(value, defaults)
        elif instruction.name == "FROM":
            written, has_begun = words[:1], True
        for word in written:
            image = _expanded(word, defaults)
            if image and image.lower() not in stages and not image.isdecimal():
                yield Reference(full(image), word, instruction)
        if instruction.name == "FROM":
            stages.update(name.lower() for name in words[2:3])


def with_images(dockerfile: bytes, images: Mapping[str, str]) -> bytes:
    """With each of `images` replaced by its value, and every other byte as it was."""
    lines = dockerfile.split(b"\n")
    for image, written, instruction in references(dockerfile):
        if image not in images:
            continue
        before = rb"(?<=from=)" if instruction.name != "FROM" else rb"(?<!\S)"
        word = re.compile(before + re.escape(written.encode()) + rb"(?![^\s,\\`])")
        for at in range(instruction.line - 1, instruction.last_line):
            if not lines[at].lstrip().startswith(b"#") and word.search(lines[at]):
                lines[at] = word.sub(images[image].encode(), lines[at], count=1)
                break
    return b"\n".join(lines)


def _sources_in(flag: str) -> list[str]:
    """Of `--from=IMAGE` and `--mount=...,from=IMAGE`."""
    options = flag.removeprefix("--mount=").removeprefix("--").split(",")
    return [option.removeprefix("from=") for option in options if option.startswith("from=")]


def _expanded(word: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[2]) or found[3] or ""

    return _VARIABLE.sub(value, word.replace('"', "").replace("'", ""))[:1000]
