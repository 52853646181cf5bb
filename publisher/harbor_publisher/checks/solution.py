"""The check that no build and no mount gives the agent the task's solution."""

import posixpath
from collections.abc import Iterable, Iterator
from stat import S_ISREG

from ..base.diagnostics import some
from ..base.names import inside
from ..base.problems import Problem
from ..base.reading import MIB
from ..images.context import dockerfile_of, ignore_file
from ..images.tracing import Files, Traced, trace
from ..model.compose import Build, Service, project_of
from ..model.containers import agent_container
from ..model.layout import in_solution, is_script
from ..model.plan import Plan
from ..source.reader import Reads
from .environment import as_written

_READABLE = "the agent's container gets"


def solution_in_image(plan: Plan, reads: Reads) -> Iterator[Problem]:
    agent = as_written(plan, agent_container(plan.entries, plan.config))
    copies = dict(_copies_of_solutions(plan))
    # Only a compose file can reach out of environment/.
    own = list(filter(in_solution, _files(plan))) if agent.compose else []
    secrets = [*own, *(path for files in copies.values() for path in files)]
    main = project_of(plan.entries, agent).services.get("main")
    if not (secrets and main):
        return
    places = dict(_mounted(plan, main, secrets, reads.task.id))
    if main.build:
        places |= _built(plan, main.build, secrets, reads.task.id)
    elif not (agent.dockerfile or agent.compose):  # Harbor then uploads the whole folder.
        places = dict.fromkeys(secrets, ("", 1))

    for file, line in dict.fromkeys(places[path] for path in own if path in places):
        taken = some([path for path in own if places.get(path) == (file, line)])
        advice = (
            "copy or mount only what the agent needs, or list solution in Dockerfile.dockerignore"
        )
        yield Problem("solution-in-image", file, f"{_READABLE} {taken}", line, help=advice)
    for script, files in copies.items():
        # Elsewhere, a file that the solution has too is most often an input.
        is_folder = "/solution/" in script
        if script in places or (is_folder and places.keys() & files):
            message = f"{_READABLE} a copy of the solution"
            detail = "\n".join(["the copy is:", *files])
            yield Problem("solution-in-image", plan.entries[script].origin, message, detail=detail)


def _files(plan: Plan) -> list[str]:
    """List the task's files that are not empty, as a .gitkeep is."""
    files = (path for path, entry in plan.entries.items() if S_ISREG(entry.mode))
    return [path for path in files if plan.entries[path].published_size]


def _copies_of_solutions(plan: Plan) -> Iterator[tuple[str, list[str]]]:
    """Yield one file of each copy of a solution/ in environment/, with all files of that copy.

    A copy is known by its solve.sh, or by any equal file if its folder is named solution too.
    """
    in_environment = [path for path in plan.authored if path.startswith("environment/")]
    for script in filter(is_script, plan.authored):
        if not (script.endswith("solve.sh") and _has_commands(plan.entries[script].head(MIB))):
            continue
        solution = script.removesuffix("solve.sh")
        scripts = [path for path in in_environment if _are_equal(plan, path, script)]
        folders = {path.rpartition("/solution/")[0] for path in in_environment} - {""}
        copies = {f"{folder}/solution": "" for folder in folders}
        for folder, path in (copies | {posixpath.dirname(one): one for one in scripts}).items():
            others = [one for one in _files(plan) if one.startswith(solution)]
            beside = {f"{folder}/{one.removeprefix(solution)}": one for one in others}
            equal = {one for one in beside if _are_equal(plan, one, beside[one])} | {path} - {""}
            if equal:
                yield path or min(equal), sorted(equal)


def _are_equal(plan: Plan, path: str, other: str) -> bool:
    one, two = plan.authored.get(path), plan.entries[other]
    if not one or one.published_size != two.published_size:
        return False
    return one.head(MIB) == two.head(MIB)


def _has_commands(script: bytes) -> bool:
    return any(line.strip()[:1] not in (b"", b"#") for line in script.splitlines())


def _mounted(
    plan: Plan, main: Service, secrets: list[str], task_id: str
) -> Iterator[tuple[str, tuple[str, int]]]:
    """Yield each secret that a mount shows and no other mount covers, with the mount's place."""
    for target, source in main.mounts.items():
        if source:
            covers = [one for one in main.mounts if one != target and inside(one, target)]
            for path, file in _in_folder(source.path, secrets, task_id).items():
                if not any(inside(posixpath.normpath(f"{target}/.{path}"), one) for one in covers):
                    yield file.source, (plan.entries[source.text.path].origin, source.text.line)


def _built(
    plan: Plan, build: Build, secrets: list[str], task_id: str
) -> dict[str, tuple[str, int]]:
    """Map each secret that stays in the image to the place that copies it."""
    contexts = {}
    for name, folder in (("", build.context), *build.other_contexts):
        _, rules = ignore_file(plan.entries, folder, "" if name else build.dockerfile)
        files = _in_folder(folder, secrets, task_id)
        contexts[name] = {path: files[path] for path in files if not rules.excludes(path[1:])}
    if not (any(contexts.values()) and (dockerfile := dockerfile_of(plan.entries, build))):
        return {}
    image = trace(dockerfile, contexts, build.target, dict(build.arguments))
    origin = plan.entries[build.dockerfile].origin
    return {file.source: (origin, build.lines_above + file.line) for file in image.files.values()}


def _in_folder(folder: str, paths: Iterable[str], task_id: str) -> Files:
    """Return those of a task's paths that lie in a folder, which may be above the task."""
    if set(folder.split("/")) <= {".", ".."}:
        above = "/dataset" * (folder.count("..") - 1) + f"/{task_id}" * (folder != ".")
        return {f"{above}/{path}": Traced(path) for path in paths}
    return {path.removeprefix(folder): Traced(path) for path in paths if inside(path, folder)}
