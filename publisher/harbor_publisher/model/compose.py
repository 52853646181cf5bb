"""The one reader of compose files: what a container's project builds, mounts and takes.

It reads as Docker Compose does under Harbor, on a machine that sets no variable. A path is
relative to the task's folder, unless it is absolute or holds UNKNOWN.
"""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base.problems import Problem
from ..base.reading import MAX_SCRIPT, as_text, lookup
from .compose_text import UNKNOWN, Table, Text, Unparsable, assignments, documents, filled
from .containers import Container
from .entries import Entries, is_file
from .schema import VARIABLE

ANY_VARIABLE = "*"
"""The stand-in for a name that only Compose can work out."""
HARBORS_LOGS = "/run/harbor/trial/logs"
"""The stand-in for each folder of logs that one of Harbor's variables names."""

_TASK = "/<task>"
_MAIN_IMAGE = "<main>"
SET_BY_HARBOR = {
    "CONTEXT_DIR": _TASK,
    "MAIN_IMAGE_NAME": _MAIN_IMAGE,
    **{
        f"{side}_{name}_PATH": HARBORS_LOGS
        for side in ("ENV", "HOST")
        for name in ("VERIFIER_LOGS", "AGENT_LOGS", "ARTIFACTS")
    },
}
_REMOTE = re.compile(r"[\w-]+://|git@|github\.com/|service:")
_MOST_FOLLOWED = 100


class Path(NamedTuple):
    """A path of the host that a compose file names."""

    path: str
    text: Text
    """The value that names it."""
    is_volume: bool = False
    """Whether Docker would make it as an empty folder if it is missing."""


class Build(NamedTuple):
    context: str
    dockerfile: str
    """The file's path. That is the compose file, if it holds the Dockerfile."""
    inline: Text | None = None
    target: str = ""
    arguments: tuple[tuple[str, str], ...] = ()
    other_contexts: tuple[tuple[str, str], ...] = ()
    """The name of each additional context, with its path or URL."""

    @property
    def lines_above(self) -> int:
        """The number of lines in its file before the Dockerfile's first."""
        return self.inline.line if self.inline else 0


class Service(NamedTuple):
    build: Build | None
    images: list[Text]
    """The images that it runs without building them, or mounts."""
    mounts: dict[str, Path | None]
    """What is mounted at each path in the container. None is no file of the host."""
    is_started: bool = True
    """Whether Harbor starts it, which it does not if it has a profile."""


@dataclass
class Project:
    """Harbor's own service `main`, merged with a container's compose file if it has one."""

    services: dict[str, Service] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    """Each path that must exist for the services to start as they are meant to."""
    variables: list[tuple[str, Text]] = field(default_factory=list)
    """Each variable that it would take from the host, with the value that asks for it."""
    doubts: list[Problem] = field(default_factory=list)
    """What could not be read, so that the other fields may lack something."""
    leaves_main_to_harbor: bool = True
    """Whether the file plainly builds nothing, and names no image for `main`."""

    @property
    def builds(self) -> list[Build]:
        return [one.build for one in self.services.values() if one.build and one.is_started]

    @property
    def images(self) -> list[Text]:
        return [image for service in self.services.values() for image in service.images]


def project_of(entries: Entries, container: Container) -> Project:
    if container.compose:
        return _Reader(entries, container).project()
    build = None if container.image else _harbors_build(container)
    return Project({"main": Service(build, [], {})})


def is_outside(path: str) -> bool:
    """Tell whether a path of a project may lie outside the task."""
    return f"{path}/".startswith(("/", "../", "~")) or UNKNOWN in path


def _harbors_build(container: Container) -> Build:
    return Build(container.folder, f"{container.folder}/Dockerfile")


class _Reader:
    def __init__(self, entries: Entries, container: Container) -> None:
        self._entries, self._container = entries, container
        self._project = Project()
        self._opened = 0

    def project(self) -> Project:
        container, project = self._container, self._project
        values = {"COMPOSE_PROJECT_NAME": "project"}
        for name, value in _as_table(container.settings.get("env")).items():
            from_host = VARIABLE.fullmatch(str(value))
            values[name] = (from_host[2] or UNKNOWN) if from_host else str(value)
        values |= SET_BY_HARBOR | {"CONTEXT_DIR": f"{_TASK}/{container.folder}"}
        values["PREBUILT_IMAGE_NAME"] = container.image or UNKNOWN
        values = self._with_file(f"{container.folder}/.env", values)

        found = self._documents(container.compose, values)
        project.leaves_main_to_harbor = len(found) == 1 and _is_plain(found[0])
        model = self._model(found, container.folder, values)
        harbors = Table(main=Table() if container.image else Table(is_harbors=True))
        tables = _as_table(model.get("services")).over(harbors)
        for name, table in tables.items():
            project.services[name] = self._service(name, table, model)
        for name, table in tables.items():
            for other in table.get("volumes_from", ()):
                if service := project.services.get(other):
                    mounts = project.services[name].mounts
                    mounts |= service.mounts | mounts
        return project

    # Files

    def _fill(self, written: str, values: dict[str, str], path: str, line: int) -> Text:
        text = filled(written, values, path, line)
        self._project.variables += [(name, text) for name in text.variables]
        return text

    def _doubt(self, path: str, line: int, message: str) -> None:
        problem = Problem("unresolved-compose", self._entries[path].origin, message, line)
        self._project.doubts.append(problem)
        self._project.variables.append((ANY_VARIABLE, filled("", {}, path, line)))

    def _read(self, path: str) -> str:
        return as_text(self._entries[path].read(MAX_SCRIPT))

    def _with_file(self, path: str, values: dict[str, str]) -> dict[str, str]:
        """Add the variables of a file, if the task has it. Those in `values` win."""
        known = dict(values)
        if is_file(self._entries, path):
            for name, written, line in assignments(self._read(path)):
                value = self._fill(written, known, path, line)
                known[name] = values.get(name, value)
        return known

    def _documents(self, path: str, values: dict[str, str]) -> list[Table]:
        try:
            found = documents(self._read(path), lambda text, n: self._fill(text, values, path, n))
        except Unparsable as error:
            self._doubt(path, error.args[1], f"the compose file does not parse: {error.args[0]}")
            return []
        if not all(isinstance(document, Table | None) for document in found):
            self._doubt(path, 1, "the compose file is not a mapping")
        return [document for document in found if isinstance(document, Table)]

    def _file(self, folder: str, text: Text) -> Path:
        """Resolve the path of a file that Compose reads, and that could name any variable."""
        path = _path(folder, text)
        if is_outside(path.path) or set(text.variables) - SET_BY_HARBOR.keys():
            self._project.variables.append((ANY_VARIABLE, text))
        return path

    def _other(self, file: Path, values: dict[str, str]) -> list[Table]:
        """Parse a file that is included or extended."""
        if not is_file(self._entries, file.path):
            message = f"the compose file reads {file.text.written:.200}, which the task lacks"
            self._doubt(file.text.path, file.text.line, message)
            return []
        return self._documents(file.path, values) if self._may_follow(file.text) else []

    def _may_follow(self, text: Text) -> bool:
        self._opened += 1
        if self._opened == _MOST_FOLLOWED:
            self._doubt(text.path, text.line, "`include` or `extends` goes in a circle, or too far")
        return self._opened < _MOST_FOLLOWED

    # Merging

    def _model(self, found: list[Table], folder: str, values: dict[str, str]) -> Table:
        """Merge documents, and those that they include, with every path resolved."""
        model = Table()
        for document in found:
            for include in _as_list(document.get("include")):
                model = self._included(include, folder, values).over(model)
            own = Table(services=_like(document.get("services")))
            for name in _as_table(document.get("services")):
                own["services"][name] = self._extended(name, document, folder, values)
            for kind in ("volumes", "configs", "secrets"):
                own[kind] = Table()
                for name, table in _as_table(document.get(kind)).items():
                    own[kind][name] = self._resource(table, folder)
            model = own.over(model)
        return model

    def _included(self, include: Any, folder: str, values: dict[str, str]) -> Table:
        texts = _texts(include.get("path") if isinstance(include, Table) else include)
        files = [self._file(folder, text) for text in texts]
        own = posixpath.dirname(files[0].path) if files else folder
        for text in _texts(lookup(include, "project_directory")):
            own = self._file(folder, text).path
        env_files = [self._file(folder, text).path for text in _texts(lookup(include, "env_file"))]
        for path in reversed(env_files or [posixpath.normpath(f"{own}/.env")]):
            values = self._with_file(path, values)
        return self._model([one for f in files for one in self._other(f, values)], own, values)

    def _extended(self, name: str, document: Table, folder: str, values: dict[str, str]) -> Table:
        table = _as_table(lookup(document, "services", name))
        own, extends = _long_form(table, folder), table.get("extends")
        parent = lookup(extends, "service") or extends
        found = [document]
        for text in _texts(lookup(extends, "file")):
            file = self._file(folder, text)
            found, folder = self._other(file, values), posixpath.dirname(file.path)
        for other in reversed(found):
            if isinstance(parent, Text) and self._may_follow(parent):
                own = own.over(self._extended(parent, other, folder, values))
        return own

    def _resource(self, table: Any, folder: str) -> Path | None:
        """Return the host's path behind a named volume, a config or a secret."""
        for text in _texts(lookup(table, "environment")):
            self._pass_through(text)
        is_bind = "bind" in str(lookup(table, "driver_opts", "o"))
        source = lookup(table, "driver_opts", "device") if is_bind else lookup(table, "file")
        paths = [_path(folder, text) for text in _texts(source)]
        self._project.paths += paths
        return paths[0] if paths else None

    # Services

    def _pass_through(self, name: Text) -> None:
        self._project.variables.append((ANY_VARIABLE if name.variables else str(name), name))

    def _service(self, name: str, table: Table, model: Table) -> Service:
        for variables in (table.get("environment"), lookup(table, "build", "args")):
            for key, value in (variables or {}).items():
                if value is None:
                    self._pass_through(key)
        paths = []
        for key in ("env_file", "label_file"):
            for folder, text, is_required in table.get(key, {}).values():
                file = self._file(folder, text)
                self._with_file(file.path, {})
                if is_required:
                    paths.append(file)

        images, mounts = [], dict[str, Path | None]()
        for key in ("volumes", "configs", "secrets"):
            for target, (kind, source) in table.get(key, {}).items():
                mounts[target] = source if kind == "bind" else lookup(model, key, source)
                if kind == "bind":
                    paths.append(source._replace(is_volume=True))
                elif kind == "image":
                    images.append(source)
        mounts |= dict.fromkeys(table.get("tmpfs", ()))

        build, image = self._build(table.get("build"), paths), table.get("image")
        if not build and isinstance(image, Text) and image not in ("", _MAIN_IMAGE):
            images.append(image)
        if name == "main" and self._container.image and image in (None, self._container.image):
            build = None
        elif "is_harbors" in table and not (build or "build" in table.replaces):
            build = _harbors_build(self._container)
        if is_started := not table.get("profiles"):
            self._project.paths += paths
        return Service(build, images, mounts, is_started)

    def _build(self, table: Table | None, paths: list[Path]) -> Build | None:
        """Make a service's build, and add the paths that it needs to `paths`."""
        if table is None:
            return None
        given, others = table.get("context"), table.get("additional_contexts", {})
        context = given.path if given else table["folder"]
        files = [_path(context, text) for text in _texts(table.get("dockerfile"))]
        paths += [one for one in (given, *others.values()) if one and not _REMOTE.match(one.path)]
        inline = next(iter(_texts(table.get("dockerfile_inline"))), None)
        dockerfile = files[0].path if files else posixpath.normpath(f"{context}/Dockerfile")
        if not (inline or is_outside(context) or _REMOTE.match(context)):
            paths += files or ([Path(dockerfile, given.text)] if given else [])
        arguments = table.get("args", {}).items()
        return Build(
            context,
            inline.path if inline else dockerfile,
            inline,
            "".join(_texts(table.get("target"))),
            tuple((name, value) for name, value in arguments if isinstance(value, str)),
            tuple((name, one.path) for name, one in others.items()),
        )


def _is_plain(document: Table) -> bool:
    services = document.get("services")
    if not isinstance(services, Table) or "include" in document:
        return False
    tables = map(_as_table, services.values())
    if any(table.replaces or {"build", "extends"} & table.keys() for table in tables):
        return False
    return not (document.replaces or services.replaces or lookup(services, "main", "image"))


def _long_form(service: Table, folder: str) -> Table:
    """Keep what is read here of a service. Each list that Compose merges becomes a table."""
    long = _like(service)
    for key, value in service.items():
        if key in ("image", "profiles"):
            long[key] = value
        elif key == "build" and value is not None:
            long[key] = _long_build(value, folder)
        elif key == "environment":
            long[key] = _by_name(value)
        elif key in ("env_file", "label_file"):
            long[key] = Table()
            for item in _as_list(value):
                for text in _texts(lookup(item, "path") or item):
                    is_required = str(lookup(item, "required")).lower() != "false"
                    long[key][f"{folder}/{text}"] = folder, text, is_required
        elif key in ("volumes", "configs", "secrets"):
            long[key] = Table(_mount(key, item, folder) for item in _as_list(value))
        elif key in ("tmpfs", "volumes_from"):
            long[key] = Table.fromkeys(text.partition(":")[0] for text in _texts(value))
    return long


def _long_build(build: Any, folder: str) -> Table:
    table = build if isinstance(build, Table) else Table(context=build)
    long = _like(table)
    long |= {
        key: table[key] for key in ("dockerfile", "dockerfile_inline", "target") if key in table
    }
    long |= {"folder": folder, "args": _by_name(table.get("args")), "additional_contexts": Table()}
    for text in _texts(table.get("context")):
        long["context"] = _path(folder, text)
    for name, value in _by_name(table.get("additional_contexts")).items():
        for text in _texts(value):
            long["additional_contexts"][name] = _path(folder, text)
    return long


def _mount(key: str, item: Any, folder: str) -> tuple[str, tuple[str, Any]]:
    """Return an item's path in the container, with the type and the source of what is there."""
    source, target, kind = (lookup(item, name) for name in ("source", "target", "type"))
    if isinstance(item, Text) and key != "volumes":
        source = item
    elif isinstance(item, Text):
        first, _, rest = item.partition(":")
        source, target = (_part(item, first), rest.partition(":")[0]) if rest else (None, first)
        kind = "bind" if source and source.startswith((".", "/", "~", UNKNOWN)) else "volume"
    if not isinstance(source, Text):
        source, kind = "", "volume"
    top = "/run/secrets" if key == "secrets" else "/"
    place = posixpath.normpath(posixpath.join(top, str(target or source)))
    return place, (kind, _path(folder, source) if kind == "bind" else source)


def _by_name(value: Any) -> Table:
    """Make a table of a list of `NAME=value`. A name alone has the value None."""
    if isinstance(value, Table):
        return value
    parts = ((text, *text.partition("=")) for text in _texts(value))
    return Table(
        {_part(t, name): _part(t, rest) if sign else None for t, name, sign, rest in parts}
    )


def _part(whole: Text, part: str) -> Text:
    text = Text(part)
    vars(text).update(vars(whole))
    return text


def _path(folder: str, text: Text) -> Path:
    if text.startswith(_TASK):
        return Path(posixpath.normpath(f".{text.removeprefix(_TASK)}"), text)
    if UNKNOWN in text or text.startswith("~") or _REMOTE.match(text):
        return Path(str(text), text)
    return Path(posixpath.normpath(posixpath.join(folder, text)), text)


def _like(table: Any) -> Table:
    """Make an empty table that replaces the same keys."""
    empty = Table()
    empty.replaces = _as_table(table).replaces
    return empty


def _as_table(value: Any) -> Table:
    return value if isinstance(value, Table) else Table(value if isinstance(value, dict) else {})


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _texts(value: Any) -> list[Text]:
    return [item for item in _as_list(value) if isinstance(item, Text)]
