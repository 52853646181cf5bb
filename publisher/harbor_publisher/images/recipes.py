"""What an image is built from, and its key. Only what git keeps counts, and only that is built."""

import graphlib
import os
import posixpath
from collections.abc import Iterator, Mapping
from stat import S_ISLNK, S_ISREG, S_IXUSR

from ..base.ignores import descent
from ..base.listing import walk
from ..base.names import inside
from ..base.problems import os_errors, refused
from ..base.reading import MAX_SCRIPT, read_bytes
from ..model import keys
from ..model.entries import (
    FILE,
    FOLDER,
    SCRIPT,
    Entries,
    Entry,
    copies,
    hashed,
    is_file,
    require_plain,
)
from ..model.images import Recipe
from ..model.layout import is_leftover
from ..options import BaseImage, ImageOptions
from .context import cleaned, takes
from .dockerfile import copy_sources, flags, instructions
from .dockerignore import docker_rules
from .references import references


def recipe_of(dockerfile: bytes, context: Entries, options: ImageOptions) -> Recipe:
    files = {"Dockerfile": Entry(FILE, "", dockerfile), "context": Entry(FOLDER, "")}
    for path, entry in context.items():
        if S_ISREG(entry.mode):
            for folder in descent(path)[:-1]:
                files[f"context/{folder.removesuffix('/')}"] = Entry(FOLDER, "")
            files[f"context/{path}"] = entry._replace(mode=SCRIPT if entry.mode & S_IXUSR else FILE)
    named = {reference.image for reference in references(dockerfile)}
    bases = tuple(base.name for base in options.bases if base.name in named)
    return Recipe(hashed(files), bases)


def image_key(
    options: ImageOptions, digest: str, bases: tuple[str, ...], pins: Mapping[str, str]
) -> str:
    """For the images' lock; "" as long as a base that it needs has no pin."""
    below = [pins.get(name, "") for name in sorted(bases)]
    if not all(below):
        return ""
    return keys.pushed_image(options.repository, options.platform, digest, below)


def read_bases(options: ImageOptions) -> dict[str, Recipe]:
    """By name, each after the bases that it uses."""
    recipes = {base.name: _read_base(base, options) for base in options.bases}
    order = graphlib.TopologicalSorter({name: recipe.bases for name, recipe in recipes.items()})
    try:
        return {name: recipes[name] for name in order.static_order()}
    except graphlib.CycleError as error:
        circle = error.args[1]
        file = next(base.dockerfile for base in options.bases if base.name == circle[0])
        message = f"bases stand on each other in a circle: {' -> '.join(circle)}"
        raise refused("bad-base", file, message, help="give the one below another name") from None


def _read_base(base: BaseImage, options: ImageOptions) -> Recipe:
    if not os.path.isfile(base.dockerfile):
        raise refused("bad-base", base.dockerfile, f"the Dockerfile of {base.name} is missing")
    if not os.path.isdir(base.context):
        raise refused("bad-base", base.context, f"the context of {base.name} is not a folder")
    dockerfile = read_bytes(base.dockerfile, MAX_SCRIPT)
    ignore_files = [f"{base.dockerfile}.dockerignore", f"{base.context}/.dockerignore"]
    ignore_file = next(filter(os.path.isfile, ignore_files), None)
    ignores = read_bytes(ignore_file, MAX_SCRIPT) if ignore_file else b""
    rules, sources = docker_rules(ignores.decode(errors="replace")), set(_sources(dockerfile))
    has_exceptions = not all(hides for _, hides in rules.lines)

    def wanted(path: str, entry: os.DirEntry[str]) -> bool:
        if is_leftover(entry.name) or _is_no_source(entry.path, options):
            return False
        if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry)):
            may_hold = any(takes(_as_deep_as(source, path), path) for source in sources)
            may_return = has_exceptions and not entry.is_symlink()
            return may_hold and (may_return or not rules.lists(path))
        return any(takes(source, path) for source in sources) and not rules.lists(path)

    with os_errors("unreadable", base.context):
        context = copies(base.context, walk(base.context, wanted))
    for entry in context.values():
        if S_ISLNK(entry.mode):
            message = f"the base {base.name} would take a symbolic link"
            cure = "list it in .dockerignore, or replace it with a copy of what it points at"
            raise refused("link", entry.origin, message, help=cure)
    require_plain(context)
    is_disputed = any(is_file(context, path) and rules.may_list(path) for path in context)
    if ignore_file and (is_disputed or ".dockerignore" in context):
        # Where the builders differ in what it hides, each is left to apply it.
        context[".dockerignore"] = Entry(FILE, ignore_file, ignores)
    return recipe_of(dockerfile, context, options)


def _sources(dockerfile: bytes) -> Iterator[str]:
    """What it can take from its context; "." where that is not known."""
    for instruction in instructions(dockerfile):
        sources = copy_sources(instruction)
        for source in ["."] if sources is None else sources:
            yield posixpath.dirname(source.partition("**")[0]) if "**" in source else source
        for flag in flags(instruction):
            if flag.startswith("--mount="):
                mount = dict(
                    part.partition("=")[::2] for part in flag[len("--mount=") :].split(",")
                )
                source = mount.get("source") or mount.get("src") or "."
                if mount.get("type", "bind") == "bind" and "from" not in mount:
                    yield "." if {*source} & {*"$\"'"} else source


def _as_deep_as(source: str, folder: str) -> str:
    return "/".join(cleaned(source).split("/")[: folder.count("/") + 1])


def _is_no_source(path: str, options: ImageOptions) -> bool:
    """Whether git or this tool writes it. A base that took it would never stay the same."""
    name, path = os.path.basename(path), os.path.normpath(path)
    is_ours = any(inside(path, product) for product in options.products)
    return is_ours or name == ".git" or name.startswith(".doit.db")
