"""The files that an image is built from. They have only the modes that git keeps."""

import graphlib
import os
from collections.abc import Collection, Iterator, Mapping
from stat import S_ISDIR, S_ISLNK, S_ISREG, S_IXUSR

from ..base.ignores import descent
from ..base.listing import walk
from ..base.private import GitFiles, ask_git, private_name
from ..base.problems import Problem, os_errors, raise_any, refused
from ..base.reading import MAX_SCRIPT, as_text, read_bytes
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
from .base_leaks import own_files_taken, tasks_taken
from .context import cleaned, context_sources, takes
from .dockerfile import instructions
from .dockerignore import DockerRules, docker_rules
from .references import base_named, references, require_resolved


def recipe_of(dockerfile: bytes, context: Entries, options: ImageOptions) -> Recipe:
    files = {"Dockerfile": Entry(FILE, "", dockerfile), "context": Entry(FOLDER, "")}
    for path, entry in context.items():
        if S_ISREG(entry.mode):
            for folder in descent(path)[:-1]:
                files[f"context/{folder.removesuffix('/')}"] = Entry(FOLDER, "")
            files[f"context/{path}"] = entry._replace(mode=SCRIPT if entry.mode & S_IXUSR else FILE)
    declared = [base.name for base in options.bases]
    named = {base_named(reference.image, declared) for reference in references(dockerfile)}
    return Recipe(hashed(files), tuple(name for name in declared if name in named))


def ignore_files(dockerfile: str, context: str, engine: str) -> list[str]:
    """List the ignore files that the engine looks for. It reads only the first that exists."""
    if engine == "docker":
        return [f"{dockerfile}.dockerignore", f"{context}/.dockerignore"]
    return [
        f"{dockerfile}.dockerignore",
        f"{dockerfile}.containerignore",
        f"{context}/.containerignore",
        f"{context}/.dockerignore",
    ]


def add_ignore_file(context: Entries, ignore_file: Entry, engine: str) -> None:
    """Put the ignore file where the engine reads it, in a build whose Dockerfile lies apart."""
    name = ".containerignore" if _has_containerignore(context, engine) else ".dockerignore"
    context[name] = ignore_file


def _has_containerignore(context: Entries, engine: str) -> bool:
    return engine == "podman" and ".containerignore" in context


def image_key(
    options: ImageOptions, digest: str, bases: tuple[str, ...], pins: Mapping[str, str]
) -> str:
    """Return the key in the images' lock, or "" while one of the image's bases has no pin."""
    parents = [pins.get(name, "") for name in sorted(bases)]
    if not all(parents):
        return ""
    return keys.pushed_image(options.repository, options.platform, digest, parents)


def read_bases(options: ImageOptions, layers: Collection[str]) -> dict[str, Recipe]:
    """Return each base's recipe by its name, each after its parents."""
    git = ask_git(base.context for base in options.bases)
    recipes = {
        base.name: _read_base(base, options, layers, git[base.context]) for base in options.bases
    }
    order = graphlib.TopologicalSorter({name: recipe.bases for name, recipe in recipes.items()})
    try:
        return {name: recipes[name] for name in order.static_order()}
    except graphlib.CycleError as error:
        circle = error.args[1]
        file = next(base.dockerfile for base in options.bases if base.name == circle[0])
        message = f"bases are built from each other in a circle: {' -> '.join(circle)}"
        raise refused(
            "bad-base",
            file,
            message,
            help="give the base another name than the image that it is built from",
        ) from None


def _read_base(
    base: BaseImage, options: ImageOptions, layers: Collection[str], git: GitFiles
) -> Recipe:
    if not os.path.isfile(base.dockerfile):
        raise refused("bad-base", base.dockerfile, f"the Dockerfile of {base.name} is missing")
    if not os.path.isdir(base.context):
        raise refused("bad-base", base.context, f"the context of {base.name} is not a folder")
    dockerfile = read_bytes(base.dockerfile, MAX_SCRIPT)
    require_resolved(dockerfile, base.dockerfile, [other.name for other in options.bases])
    candidates = ignore_files(base.dockerfile, base.context, options.engine)
    ignore_file = next(filter(os.path.isfile, candidates), None)
    ignores = read_bytes(ignore_file, MAX_SCRIPT) if ignore_file else b""
    rules = docker_rules(as_text(ignores))
    sources = set(context_sources(instructions(dockerfile)))
    context = _read_context(base, sources, rules, git)
    if nested := _nested_repositories(base, context):
        git = _with_answers_of(nested, git)
        context = _read_context(base, sources, rules, git)

    def would_take(path: str) -> bool:
        return any(takes(source, path) for source in sources) and not rules.excludes(path)

    files = [path for path in context if is_file(context, path)]
    leaks = list(tasks_taken(base, files, layers))
    if own := list(own_files_taken(base, files, options.own_paths, would_take)):
        raise_any(own + leaks)
    for entry in context.values():
        if S_ISLNK(entry.mode):
            message = f"the base {base.name} would take a symbolic link"
            help = "list it in .dockerignore, or replace it with a copy of what it points at"
            raise refused("link", entry.origin, message, help=help)
    require_plain(context)
    problems = (*leaks, *dict.fromkeys(_private_files(base, files, git)))
    builders_differ = any(map(rules.may_exclude, files))
    has_ignore_file = ".dockerignore" in context or _has_containerignore(context, options.engine)
    if ignore_file and (builders_differ or has_ignore_file):
        # Builders differ in what an ignore file hides, so each gets the file to apply itself.
        add_ignore_file(context, Entry(FILE, ignore_file, ignores), options.engine)
    return recipe_of(dockerfile, context, options)._replace(problems=problems)


def _read_context(base: BaseImage, sources: set[str], rules: DockerRules, git: GitFiles) -> Entries:
    """List what the `sources` of a Dockerfile take, less what an ignore file's `rules` hide."""
    has_exceptions = not all(hides for _, hides in rules.lines)

    def wanted(path: str, entry: os.DirEntry[str]) -> bool:
        if is_leftover(entry.name) or entry.name == ".git":
            return False
        if git.is_ignored_cache(os.path.normpath(entry.path)):
            return False
        if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry)):
            may_hold = any(takes(_as_deep_as(source, path), path) for source in sources)
            may_return = has_exceptions and not entry.is_symlink()
            return may_hold and (may_return or not rules.excludes(path))
        return any(takes(source, path) for source in sources) and not rules.excludes(path)

    with os_errors("unreadable", base.context):
        return copies(base.context, walk(base.context, wanted))


def _nested_repositories(base: BaseImage, context: Entries) -> list[str]:
    """List the submodules and clones in a context, since git does not look inside them."""
    folders = (f"{base.context}/{path}" for path in context if S_ISDIR(context[path].mode))
    return [folder for folder in folders if os.path.exists(f"{folder}/.git")]


def _with_answers_of(repositories: list[str], git: GitFiles) -> GitFiles:
    for one in ask_git(repositories).values():
        ignored, fixtures = git.ignored | one.ignored, git.fixtures + one.fixtures
        git = GitFiles(ignored, fixtures, git.error or one.error)
    return git


def _private_files(base: BaseImage, files: list[str], git: GitFiles) -> Iterator[Problem]:
    """A folder that git ignores is reported in place of the files in it."""
    if files and git.error:
        message = f"git cannot tell which files of the base {base.name} are private"
        yield Problem("git-failed", base.dockerfile, message, detail=git.error)
    for path in files:
        if why := git.why_private(f"{base.context}/{path}"):
            folders = (folder.removesuffix("/") for folder in descent(path))
            top = next((one for one in folders if git.ignores(f"{base.context}/{one}")), path)
            if private_name(path):  # A pattern for its folder must not allow it.
                top = path
            elif top != path:
                why = "git ignores this folder's content"
            message = f"{why}, and the build of the base {base.name} would get it"
            help = "list it in the base's .dockerignore, or copy only what the image needs"
            place = f"{base.context}/{top}"
            entry, rule = f"{base.name}/{top}", git.rule_for(place)
            yield Problem("private-file", place, message, help=help, detail=rule, entry=entry)


def _as_deep_as(source: str, folder: str) -> str:
    """Cut a COPY's source to as many parts as `folder` has, to tell whether it lies below."""
    return "/".join(cleaned(source).split("/")[: folder.count("/") + 1])
