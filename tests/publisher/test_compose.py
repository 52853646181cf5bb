"""The reader of compose files says what `docker compose config` says."""

import json
import os
import subprocess
from importlib.resources import files

import pytest

from harbor_publisher.base.listing import walk
from harbor_publisher.model.compose import project_of
from harbor_publisher.model.containers import agent_container
from harbor_publisher.model.entries import copies
from support import rig, write

HARBORS = files("harbor.environments.docker") / "docker-compose-build.yaml"
HOST = ["ONE", "TWO", "THREE"]
BESIDE = {
    ".env": "# $THREE\r\nexport TOP=top # Why.\r\nQUOTED='$THREE'\r\nDEEP=\"${TOP}/deep\"\r\n",
    "vars": "A=1\nONE\nB='$THREE'\nC=\"\n# $TWO\"\n",
    "sub/.env": "TOP=sub\nOWN=own\n",
    "sub/b.yaml": "services: {b: {build: ctx, volumes: ['./v:/v', './${OWN:-x}/$TOP:/w']}}",
}
MAIN = [
    "{}",
    "{build: {context: '${CONTEXT_DIR}'}, image: '${MAIN_IMAGE_NAME}', environment: [A=$ONE]}",
    "{build: {context: .., dockerfile: environment/Dockerfile, target: last}}",
    "{build: {dockerfile: other, args: [A=1, ONE], additional_contexts: [s=../solution]}}",
    "{build: $CONTEXT_DIR/../tests, environment: {TWO: , THREE: x, $ONE: y}}",
    "{build: !reset null, image: 'db:${ONE:-1}${TOP:+-a}${TWO+b}'}",
    "{build: !override {dockerfile: D}}",
    "{build: null, labels: {environment: ONE}, command: echo $$TWO}",
    "!override {image: db}",
    "{volumes: ['..:/t:ro', '/srv/a:/a/', /empty, './$DEEP:/d', './${ONE:-${TOP}}:/n']}",
    "{volumes: [{type: bind, source: q, target: /q}, './$$a:/b'], tmpfs: /q/t}",
    "{extends: {file: sub/b.yaml, service: b}, volumes: ['./mine:/v']}",
    "{extends: {file: sub/b.yaml, service: b}, volumes: !override ['./mine:/x']}",
    "{env_file: [vars, {path: absent, required: false}]}",
    "\n    env_file: vars\t# Why.\n    user:\troot",
]
FILES = [
    *(f"services:\n  main: {service}\n" for service in MAIN),
    "",
    "\ufeffservices:\r\n  db: {image: db}\r\n  off: {build: off, profiles: [x]}\r\n",
    "include: [sub/b.yaml]",
    "include: [{path: sub/b.yaml, project_directory: .}]",
    "x-a: &a {image: a}\nx-b: &a {image: b, user: $TWO}\nservices: {c: {<<: *a}, d: {extends: c}}",
    "services: {main: {build: a, volumes: ['./a:/a', './b:/b']}}\n---\n"
    "services: {main: {build: {dockerfile: D}, volumes: ['./c:/a']}}",
]


def read(task):
    entries = copies(str(task), walk(str(task)))
    return project_of(entries, agent_container(entries, {}))


def config(task, **variables):
    folder = task / "environment"
    command = [rig("engines/client", "docker-compose"), "-p", "p", "--project-directory", folder]
    command += ["-f", HARBORS, "-f", folder / "docker-compose.yaml", "config", "--format", "json"]
    env = {"CONTEXT_DIR": folder, "MAIN_IMAGE_NAME": "m", "DOCKER_HOST": f"unix://{task}/none"}
    return subprocess.check_output(command, env=env | variables, text=True).replace("$$", "$")


@pytest.mark.exhaustive
@pytest.mark.parametrize("text", FILES)
def test_compose_agrees(src, text):
    write(src, {"environment": BESIDE | {"docker-compose.yaml": text}})
    project, real = read(src), json.loads(config(src))["services"]
    assert not project.doubts
    ours = {name: service for name, service in project.services.items() if service.is_started}
    assert ours.keys() == real.keys()

    def place(*parts):
        return os.path.normpath(os.path.join(src, *parts))

    for name, service in ours.items():
        build, volumes = real[name].get("build"), real[name].get("volumes", [])
        assert service.images == ([] if build else [real[name]["image"]])
        assert bool(service.build) == bool(build)
        if build:
            assert place(service.build.context) == place(build["context"])
            assert place(service.build.dockerfile) == place(build["context"], build["dockerfile"])
            assert service.build.target == build.get("target", "")
            assert dict(service.build.arguments) == build.get("args", {})
            others = {name: place(path) for name, path in service.build.other_contexts}
            assert others == build.get("additional_contexts", {})
        binds = {place(one["target"]): one["source"] for one in volumes if one["type"] == "bind"}
        assert {target: place(one.path) for target, one in service.mounts.items() if one} == binds

    unset = config(src)
    taken = {name for name in HOST if config(src, **{name: "set"}) != unset}
    assert {name for name, _ in project.variables if name in HOST} == taken


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("services:\n\tmain: {}", 2),
        ("\nservices: *nowhere", 2),
        ("a: \0", 1),
        ("[services]", 1),
        ("\n{[a]: b}: c", 2),
        ("\ninclude: [absent.yaml]", 2),
        ("\ninclude: [../../other.yaml]", 2),
        ("\ninclude: [$ONE]", 2),
        ("\ninclude: [docker-compose.yaml, docker-compose.yaml]", 2),
        ("services:\n  a: {extends: a}", 2),
        pytest.param("a: " + "[" * 1_000_000, 1, id="deep"),
    ],
)
def test_what_cannot_be_read_is_a_doubt_and_may_take_any_variable(src, text, line):
    project = read(write(src, {"environment/docker-compose.yaml": text}))
    assert [(doubt.code, doubt.line) for doubt in project.doubts] == [("unresolved-compose", line)]
    assert "*" in dict(project.variables)
