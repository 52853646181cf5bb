"""These checks look at what Harbor builds a task's images from. In doubt, they are silent."""

import os
import posixpath
import re
from collections.abc import Iterator
from stat import S_ISDIR

from ..base.problems import Problem
from ..base.reading import MIB
from ..images.context import built, cleaned, ignore_file, in_last_image, takes
from ..images.dockerfile import Instruction, copy_sources, flags, stages
from ..model.compose import is_outside, project_of
from ..model.containers import Container, agent_container, containers, verifier_containers
from ..model.entries import Entry, is_file
from ..model.layout import is_leftover, is_script
from ..model.plan import Plan
from ..model.schema import steps_of
from ..plan.packaging import rules_in
from ..source.reader import Reads

_DEFINITION = re.compile(r"environment/(Dockerfile|docker-compose\.yaml|[^/]*\.(def|sif))")
_NEAR_MISS = re.compile(
    r"environment/((docker|container)file(\.txt)?|(docker-)?compose\.ya?ml)", re.IGNORECASE
)
_GLOB = re.compile(r"[*?[]")


def definition(plan: Plan, reads: Reads) -> Iterator[Problem]:
    if agent_container(plan.entries, plan.config).image:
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
    for container in containers(plan.entries, plan.config):
        if not (dockerfile := _dockerfile(plan, container)):
            continue
        faults: dict[str, tuple[str, str] | None] = {}
        for instruction in built(stages(dockerfile.head(MIB))):
            for source in copy_sources(instruction) or ():
                if source not in faults:
                    faults[source] = _fault(plan, container.folder, source)
                if fault := faults[source]:
                    message = f"{instruction.name} {source:.200}: {fault[1]}"
                    yield Problem(fault[0], dockerfile.origin, message, instruction.line)


def mounted_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Find what a compose file takes from the source, and the published task would lack."""
    for container in containers(plan.entries, plan.config):
        project = project_of(plan.entries, container)
        yield from project.doubts
        for path, text in project.paths:
            # A folder above the task's own is there wherever the task is.
            if path in plan.entries or set(path.split("/")) <= {".", ".."}:
                continue
            if is_outside(path) and not path.startswith("../"):
                continue
            origin = plan.entries[text.path].origin
            sources = (f"{reads.task.folder}/{path}", f"{origin}/../{text}")
            if any(reads.shared("file", os.path.normpath(source)) for source in sources):
                message = f"the compose file uses {text.written:.200}, which is not published"
                yield Problem("unpublished-mount", origin, message, text.line)


def solution_in_image(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path, script in _copies_of_solutions(plan):
        if _reaches_the_agent(plan, path.removeprefix("environment/")):
            message = f"this copy of {script} goes into the agent's container, where it can be read"
            yield Problem("solution-in-image", plan.entries[path].origin, message)


def tests_in_image(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Harbor uploads no tests to a separate verifier that has a Dockerfile of its own."""
    verifiers = verifier_containers(plan.entries, plan.config)
    if not verifiers or steps_of(plan.config) or verifiers[0].compose:
        return
    if not (dockerfile := _dockerfile(plan, verifiers[0])):
        return
    scripts = [p for p in plan.entries if p.startswith("tests/") and p.endswith("/test.sh")]
    found = list(built(stages(dockerfile.head(MIB))))
    if scripts == ["tests/test.sh"] and found and not any(map(_may_bring_the_tests, found)):
        message = "nothing copies test.sh into the verifier's image, and Harbor does not upload it"
        yield Problem("tests-not-in-image", dockerfile.origin, message)


def _dockerfile(plan: Plan, container: Container) -> Entry | None:
    """Return the author's Dockerfile, if Harbor is sure to build it in the container's folder."""
    if container.compose and not project_of(plan.entries, container).leaves_main_to_harbor:
        return None  # It may build from another folder, or not at all.
    return plan.authored.get(container.built_dockerfile)


def _fault(plan: Plan, context: str, source: str) -> tuple[str, str] | None:
    if not cleaned(source) or _GLOB.search(source):
        return None  # For BuildKit, a glob may match nothing.
    fails = "so the image does not build"
    path = f"{context}/{cleaned(source)}"
    if path not in plan.entries:
        if leftover := next(filter(is_leftover, path.split("/")), None):
            return "missing-copy-source", f"a publish leaves out {leftover} by its name, {fails}"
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
    file, rules = ignore_file(plan.entries, context)
    if all(rules.lists(p.removeprefix(f"{context}/")) for p in (path, *files)):
        return "missing-copy-source", f"{posixpath.basename(file)} hides it, {fails}"
    return None


def _copies_of_solutions(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield each file in environment/ that has the bytes of a solve.sh, and that script's path."""
    for script in filter(is_script, plan.authored):
        size = plan.entries[script].published_size
        if not script.endswith("solve.sh") or size > MIB:
            continue
        for path, entry in plan.authored.items():
            if path.startswith("environment/") and entry.published_size == size:
                data = entry.head(MIB)
                if data == plan.entries[script].head(MIB) and _has_commands(data):
                    yield path, script


def _has_commands(script: bytes) -> bool:
    return any(line.strip()[:1] not in (b"", b"#") for line in script.splitlines())


def _reaches_the_agent(plan: Plan, path: str) -> bool:
    """Tell whether the file at `path` in environment/ is sure to be in the agent's container."""
    agent = agent_container(plan.entries, plan.config)
    if not (dockerfile := _dockerfile(plan, agent)):
        # With a prebuilt image and nothing to build, Harbor uploads the whole folder.
        return bool(agent.image) and not agent.dockerfile and not agent.compose
    if ignore_file(plan.entries, "environment")[1].may_list(path):
        return False
    inside = False
    for instruction in in_last_image(stages(dockerfile.head(MIB))):
        if instruction.name == "RUN" and _may_hide_files(instruction):
            inside = False
        elif not any(flag.startswith(("--exclude", "--chmod")) for flag in flags(instruction)):
            inside = inside or any(takes(s, path) for s in copy_sources(instruction) or ())
    return inside


def _may_hide_files(run: Instruction) -> bool:
    """Tell whether a RUN may delete a file, or keep the agent from reading it."""
    words = set(re.findall(r"[\w-]+", run.value))
    hides = words & {"rm", "mv", "shred", "unlink", "-delete", "700", "0700", "600", "0600"}
    return bool(hides) or "<<" in run.value


def _may_bring_the_tests(instruction: Instruction) -> bool:
    if instruction.name not in ("COPY", "ADD", "RUN"):
        return False
    if "test.sh" in instruction.value or "<<" in instruction.value:
        return True
    if any(flag.startswith(("--from", "--mount")) for flag in flags(instruction)):
        return True
    sources = copy_sources(instruction)
    # An ADD may unpack an archive, or fetch one.
    return sources is None or instruction.name == "ADD" or any(takes(s, "test.sh") for s in sources)
