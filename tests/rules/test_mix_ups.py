"""Files that BuildKit would mix up after a download from the hub, which zeroes every mtime."""

import os

import pytest

import stand_in_engine
from support import LOCK, MANIFEST, task
from trial_rig import PRETENCE

COPIES = "FROM python\nCOPY in.txt /\n"
SEPARATE = 'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n'
COMPOSE = "environment/docker-compose.yaml"
IN_THE_TASKS_FOLDER = "services: {main: {build: {context: .., dockerfile: environment/Dockerfile}}}"
SIDECAR = {COMPOSE: "services: {db: {build: db}}"}


def add_pair(repo, files, config=""):
    """Add two tasks, each with its id in place of a `%`."""
    for id in "ab":
        toml = {"task.toml": f'{config}[task]\nname = "org/{id}"\n'}
        repo.add({id: task({path: text.replace("%", id) for path, text in files.items()} | toml)})


def with_input(dockerfile=COPIES, **more):
    return {"environment/Dockerfile": dockerfile, "environment/in.txt": "%", **more}


@pytest.fixture
def repo(repo):
    repo.declare(LOCK)
    repo.add({"dataset.toml": MANIFEST})
    return repo


@pytest.mark.parametrize(
    ("files", "config", "path"),
    [
        (with_input(), "", "environment/in.txt"),
        (with_input("FROM python\nRUN --mount=target=/c true\n"), "", "environment/in.txt"),
        ({"tests/Dockerfile": "FROM x\nCOPY . /tests\n", "tests/a": "%"}, SEPARATE, "tests/a"),
        (
            SIDECAR | {"environment/db/Dockerfile": COPIES, "environment/db/in.txt": "%"},
            "",
            "db/in.txt",
        ),
        (
            {COMPOSE: "services: {db: {build: '${CONTEXT_DIR}/db', ports: !reset []}}"}
            | {"environment/db/Dockerfile": COPIES, "environment/db/in.txt": "%"},
            "",
            "db/in.txt",
        ),
    ],
)
def test_a_publish_warns_and_a_release_refuses(repo, files, config, path):
    add_pair(repo, files, config)
    [warning] = repo.ok("format=json").dataset["diagnostics"]
    assert warning["code"] == "mixed-up-file"
    assert [place["task"] for place in warning["places"]] == ["a", "b"]
    result = repo.fails("release")
    assert result.codes == ["mixed-up-file"]
    assert f"{path} collides in a, b" in result.err and "one file's size" in result.err
    assert f'silence={{"mixed-up-file": ["a/{path}", "b/{path}"]}}' in result.err
    assert not (repo.path / "harbor.lock").exists()


@pytest.mark.parametrize(
    ("files", "config"),
    [
        (with_input("FROM python\n"), ""),
        ({"environment/Dockerfile": "FROM python\nCOPY . /%\n"}, ""),
        (with_input("FROM python\nCOPY . /\n", **{"environment/.dockerignore": "in.txt"}), ""),
        (with_input(f"{COPIES}FROM python\n"), ""),
        (with_input(**{"environment/in.txt": "same"}), ""),
        (with_input(), "environment.docker_image = 'mine'\n"),
        (with_input("FROM python\nCOPY . /%\n") | {COMPOSE: IN_THE_TASKS_FOLDER}, ""),
        ({"tests/Dockerfile": "FROM x\nCOPY . /tests\n", "tests/a": "%"}, ""),
    ],
)
def test_a_file_that_no_build_reads_or_that_is_equal_is_safe(repo, files, config):
    add_pair(repo, files, config)
    assert repo.ok("release").codes == []


def test_files_of_different_modes_are_safe(repo):
    add_pair(repo, with_input())
    (repo.src / "a/environment/in.txt").chmod(0o755)
    assert repo.ok("release").codes == []


def test_another_size_a_pin_or_silence_lets_a_release_go_on_and_no_manifest_does_not(repo):
    add_pair(repo, with_input())
    repo.add({"b/environment/in.txt": "longer"})
    assert repo.ok("release").codes == []
    add_pair(repo, with_input())
    assert repo.ok().codes == ["mixed-up-file"]

    repo.declare(f"{LOCK}, silence={{'mixed-up-file': ['*/environment/in.txt']}}")
    assert repo.ok("release").codes == []

    stand_in_engine.install(repo)
    repo.declare(f"{LOCK}, images=Images('reg.test/b')")
    assert repo.ok("images", "release").codes == []

    repo.declare(LOCK)
    (repo.src / "dataset.toml").unlink()
    assert (repo.ok().codes, repo.fails("release").codes) == ([], ["mixed-up-file"])


NOTES_MTIMES = """
def launch_and_note(job, *arguments):
    with open("mtimes", "a") as file:
        for link in job._links.iterdir():
            print((link / "environment/in.txt").stat().st_mtime_ns, file=file)
    return launch(job, *arguments)
Job._launch = launch_and_note
"""


@pytest.mark.parametrize(
    ("runs", "files"),
    [
        ([()], with_input()),
        ([()], with_input("FROM python\nENV A=%\n")),
        ([("only=a",), ("only=b",)], with_input()),
    ],
)
def test_no_trial_is_built_from_an_output_that_has_lost_its_mtimes(repo, runs, files):
    stand_in_engine.install(repo)
    add_pair(repo, files | {"solution/solve.sh": "echo 42"})
    repo.ok()
    for file in repo.out.glob("*/environment/in.txt"):
        os.utime(file, (1, 1))
    repo.declare("lock='harbor.lock', trials=Trials()", PRETENCE + NOTES_MTIMES)
    for variables in runs:
        repo.ok("trial", *variables)
    mtimes = (repo.path / "mtimes").read_text().split()
    assert len(set(mtimes)) == len(mtimes) == 4
