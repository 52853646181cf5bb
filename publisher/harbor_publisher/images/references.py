"""The images that a Dockerfile builds on or copies from, and their replacement by pins."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..base.problems import refused
from .dockerfile import Instruction, arguments, flags, instructions, without_onbuild
from .variables import UNKNOWN, expand, may_equal

_ASSIGNMENT = re.compile(r"""(\w++)=((?:"[^"]*+"|'[^']*+'|\S)*+)|\S++""")
# A quote that closes the whole flag, as in --mount="from=image", is no part of the image's name.
_FROM_OPTION = re.compile(
    r"""(?:^--|^--mount=|,)["']*+from=((?:"[^",]*+"|'[^',]*+'|[^,"'])*+)""", re.IGNORECASE
)
_SET_BY_THE_BUILDER = {
    f"{machine}{part}": UNKNOWN
    for machine in ("BUILD", "TARGET")
    for part in ("PLATFORM", "OS", "ARCH", "VARIANT")
}


class Reference(NamedTuple):
    image: str
    """The name in its `full` spelling, with the defaults of ARGs filled in. It may hold UNKNOWN."""
    written: str
    instruction: Instruction


def full(image: str) -> str:
    """Give an image one spelling: `:latest` is implied, and so is Docker's own registry."""
    image = image.removeprefix("docker.io/").removeprefix("library/")
    has_tag = "@" in image or ":" in image.rpartition("/")[2]
    return image if has_tag or UNKNOWN in image else f"{image}:latest"


def base_named(image: str, bases: Collection[str]) -> str | None:
    """Return the base that `image` names. Both are in their `full` spelling."""
    if image in bases:
        return image
    return next((base for base in bases if image in spellings(base)), None)


def spellings(base: str) -> list[str]:
    """List the names of a base. Podman keeps what it builds below `localhost/`."""
    short = base.removeprefix("localhost/")
    return [short, f"localhost/{short}", f"index.docker.io/library/{short}"]


def references(dockerfile: bytes) -> Iterator[Reference]:
    """Yield the images of every stage. The name or number of an earlier stage is no image."""
    of_file, of_stage = dict(_SET_BY_THE_BUILDER), dict[str, str]()
    stages = {"scratch"}
    has_begun = False
    for instruction in map(without_onbuild, instructions(dockerfile)):
        words = arguments(instruction).split()
        if instruction.name == "FROM":
            named = {word: expand(word, of_file) for word in words[:1]}
            has_begun, of_stage = True, dict(of_file)
        else:
            # Within a stage, a variable that the file does not set may come from the image.
            written = [word for flag in flags(instruction) for word in _FROM_OPTION.findall(flag)]
            named = {word: expand(word, of_stage, UNKNOWN) for word in written}
        if instruction.name in ("ARG", "ENV"):
            assign(instruction, of_stage if has_begun else of_file)
        for word, image in named.items():
            if image and not _is_stage(image, stages):
                yield Reference(full(image), word, instruction)
        if instruction.name == "FROM":
            stages.update(name.lower() for name in words[2:3])


def require_resolved(dockerfile: bytes, path: str, bases: Collection[str]) -> None:
    """Refuse a name that may or may not be a base's, since a change to that would go unseen."""
    for image, written, instruction in references(dockerfile):
        if base := possible_base(image, bases):
            message = f"only the build can tell whether {written:.200} is the base {base}"
            raise refused("unresolved-image", path, message, instruction.line)


def possible_base(image: str, bases: Collection[str]) -> str | None:
    """Return a base that `image` would name with some value of its unknown parts."""
    for base in bases if UNKNOWN in image else ():
        names = [*spellings(base), *spellings(base.removesuffix(":latest"))]
        if any(may_equal(image, name) for name in names):
            return base
    return None


def with_images(dockerfile: bytes, images: Mapping[str, str]) -> bytes:
    """Replace each base that is a key of `images` with its value, and change no other byte."""
    lines = dockerfile.split(b"\n")
    for image, written, instruction in references(dockerfile):
        if not (base := base_named(image, images)):
            continue
        before = rb"(?<=(?i:from)=)" if instruction.name != "FROM" else rb"(?<!\S)"
        word = re.compile(before + re.escape(written.encode()) + rb"""(?![^\s,\\`"'])""")
        for at in range(instruction.line - 1, instruction.last_line):
            if not lines[at].lstrip().startswith(b"#") and word.search(lines[at]):
                lines[at] = word.sub(images[base].encode(), lines[at], count=1)
                break
    return b"\n".join(lines)


def assign(instruction: Instruction, values: dict[str, str]) -> None:
    """Add the variables of an ARG or ENV to `values`."""
    for name, value in _ASSIGNMENT.findall(instruction.value):
        values[name] = expand(value, values)


def _is_stage(image: str, stages: set[str]) -> bool:
    if UNKNOWN in image:  # As in `FROM build-$TARGETARCH`.
        return bool(image.strip(UNKNOWN)) and any(may_equal(image, stage) for stage in stages)
    return image.lower() in stages or image.isdecimal()
