"""The way that files of a build context take through a Dockerfile, and where they end up."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..base.reading import as_text
from ..base.shell import commands
from .context import base_and_name, cleaned, reach, takes
from .dockerfile import Instruction, arguments, flags, instructions, json_form, operands, stages
from .references import assign
from .variables import UNKNOWN, expand

_MOST_FILES = 2_000
"""More copies than this are not followed, since each `cp` can double their number."""
_NOT_KNOWN = re.compile(rf"{UNKNOWN}\w*")
"""A value that only the parent image knows. It keeps its name, so that it equals only itself."""
_FIND = re.compile(
    r"[^-]\S*( -type [fd])? -name (?P<name>\S+)( -type [fd])?"
    r"( -prune)? (-delete|-exec (/bin/)?rm .*)"
)
"""The arguments of the one form of `find` that is followed."""


class Traced(NamedTuple):
    source: str
    """What the caller calls the file."""
    line: int = 0
    """The line of the last instruction that copied it."""


Files = dict[str, Traced]
"""The traced files of a context or an image, by their absolute paths in it."""


@dataclass
class Image:
    files: Files = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    """Its ARGs and ENVs."""
    workdir: str = f"/{UNKNOWN}WORKDIR"

    def read(self, word: str) -> str:
        """Take a word's quotes off, and fill in its variables."""
        unknown = {name: UNKNOWN + name for name in re.findall(r"\$(?:\{(?!\w++:?-))?(\w++)", word)}
        return expand(word, unknown | self.values)


def trace(
    dockerfile: bytes, contexts: Mapping[str, Files], target: str, given: Mapping[str, str]
) -> Image:
    """Build the image, with only the files in `contexts`. The main context has the name "".

    A file stays unless a command is seen to reach it, so a doubt never hides it.
    """
    lines = as_text(dockerfile).split("\n")
    of_file: dict[str, str] = {}
    for instruction in instructions(dockerfile):
        if instruction.name == "FROM":
            break
        assign(instruction, of_file)
    images = {name.lower(): Image(files) for name, files in contexts.items()}
    image = Image()
    for index, stage in enumerate(stages(dockerfile, target)):
        base, name = base_and_name(stage)
        parent = images.get(expand(base, of_file | dict(given)) or "scratch", Image())
        image = replace(parent, files=dict(parent.files), values=of_file | parent.values)
        for instruction in stage:
            _apply(instruction, image, images, lines)
            if instruction.name == "ARG":
                image.values.update(given)
        images |= dict.fromkeys([str(index), name or str(index)], image)
    return image


def _apply(
    instruction: Instruction, image: Image, images: dict[str, Image], lines: list[str]
) -> None:
    read = image.read
    options = [flag.partition("=")[::2] for flag in map(read, flags(instruction))]
    if instruction.name in ("ARG", "ENV"):
        assign(instruction, image.values)
    elif instruction.name == "WORKDIR":
        image.workdir = _at(image.workdir, read(instruction.value))
    elif instruction.name in ("COPY", "ADD") and (words := list(map(read, operands(instruction)))):
        option = dict(options)
        files = images.get(option.get("--from", "").lower(), Image()).files
        excluded = [value for flag, value in options if flag == "--exclude"]
        for source in words[:-1]:
            for path, rest in _below(_NOT_KNOWN.sub("*", source), files):
                rest = path[1:] if "--parents" in option else rest
                if not any(takes(one, rest or path[1:]) for one in excluded):
                    file = Traced(files[path].source, instruction.line)
                    _put(image.files, _at(image.workdir, words[-1]), rest, path, file)
    elif instruction.name == "RUN":
        mounted: Files = {}
        for flag, value in options:
            mount = dict(part.partition("=")[::2] for part in value.split(","))
            if flag == "--mount" and mount.get("type", "bind") == "bind":
                files = images.get(mount.get("from", "").lower(), Image()).files
                to = mount.get("target") or mount.get("dst") or mount.get("destination", "")
                for path, rest in _below(mount.get("source") or mount.get("src", ""), files):
                    mounted[_at(_at(image.workdir, to), rest)] = files[path]
        image.files.update(mounted)
        if image.files:
            _run(_commands_of(instruction, lines, read), image, instruction.line)
        for path in mounted:
            image.files.pop(path, None)


def _commands_of(
    run: Instruction, lines: list[str], read: Callable[[str], str]
) -> Iterator[list[str]]:
    script, *heredocs = arguments(run), *lines[run.line : run.last_line]
    if re.match(r"((ba)?sh( -\w+)* )?<<", script):  # The heredoc is the script.
        script = "\n".join(heredocs[:-1])
    elif "<<" in script:
        script = "\n".join([script, *heredocs])
    exec_form = json_form(script)
    for words in [exec_form] if exec_form else (list(map(read, one)) for one in commands(script)):
        if re.fullmatch(r"(.*/)?(ba)?sh -\w*c", " ".join(words[:-1])):
            yield from (list(map(read, one)) for one in commands(words[-1]))
        else:
            yield words[words[0] == "sudo" :]


def _run(script: Iterator[list[str]], image: Image, line: int) -> None:
    """Do to the files what the commands that delete, move or copy files would do."""
    files, folder = image.files, image.workdir
    previous, pushed = folder, []
    for program, *words in filter(None, script):
        program = posixpath.basename(program)
        paths = [word for word in words if not word.startswith("-")]
        named = [_at(folder, path) for path in paths]
        if program == "pushd":
            pushed.append(folder)
        if program in ("cd", "pushd"):
            folder, previous = named[0] if named else previous, folder
        elif program == "popd" and pushed:
            folder = pushed.pop()
        elif program in ("rm", "unlink", "shred"):
            is_recursive = any(re.match(r"-\w*[rR]|--recursive", word) for word in words)
            for one in named:
                for path, rest in _below(one, files):
                    if is_recursive or not (rest and "*" in one):
                        del files[path]
        elif program == "find" and (found := _FIND.fullmatch(" ".join(words))):
            for path, _ in _below(named[0], files):
                if any(fnmatchcase(part, found["name"]) for part in path.split("/")):
                    del files[path]
        elif program in ("mv", "cp"):
            for written, source in zip(paths, named[:-1], strict=False):
                for path, rest in _below(source, files):
                    file = files.pop(path) if program == "mv" else files[path]
                    # A folder goes into a destination that exists, which a slash or a glob shows.
                    is_into = paths[-1].endswith(("/", ".")) or len(paths) > 2 or "*" in written
                    if rest and is_into and not written.endswith("."):
                        rest = f"{posixpath.basename(path.removesuffix(f'/{rest}'))}/{rest}"
                    _put(files, named[-1], rest, path, file._replace(line=line))


def _put(files: Files, destination: str, rest: str, path: str, file: Traced) -> None:
    """Add a file. One that is copied alone is put below its destination, which may be its name."""
    place = _at(destination, rest or posixpath.basename(path))
    if len(files) < _MOST_FILES or place in files:
        files[place] = file


def _below(pattern: str, files: Files) -> list[tuple[str, str]]:
    """List the files that a path or a glob names, each with its path below what was named."""
    found = []
    for path in files:
        known, patterns = path[1:], [pattern]
        if UNKNOWN in known and UNKNOWN not in pattern:
            # The pattern may spell out the folder that is not known, and then name the rest.
            parts = cleaned(pattern).split("/")
            known = _NOT_KNOWN.split(known)[-1].lstrip("/")
            patterns = ["/".join(parts[at:]) for at in range(len(parts)) if parts[at][:1] != "*"]
        if ends := [end for one in patterns for end in reach(one, known)]:
            found.append((path, known[min(ends) :].lstrip("/")))
    return found


def _at(folder: str, path: str) -> str:
    return "/" + cleaned(path if path.startswith(UNKNOWN) else posixpath.join(folder, path))
