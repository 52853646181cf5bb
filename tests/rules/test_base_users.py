"""Every way to name a base is seen, or else refused."""

import pytest

from harbor_publisher.images.references import references, with_images
from harbor_publisher.images.variables import expand
from support import LOCK, let_the_clock_tick, task, write

USERS = {
    "FROM localhost/b": "FROM PIN",
    "FROM index.docker.io/library/b:latest": "FROM PIN",
    "ARG B=b\nFROM ${B:?}": "ARG B=b\nFROM PIN",
    "ARG B=b\nFROM ${B?missing}": "ARG B=b\nFROM PIN",
    "ARG R\nFROM ${R:+${R}/}b": "ARG R\nFROM PIN",
    "ARG R=localhost\nFROM ${R:+${R}/}b": "ARG R=localhost\nFROM PIN",
    "ARG Y=b\nFROM ${X:-${Y}}": "ARG Y=b\nFROM PIN",
    "FROM x\nONBUILD COPY --from=b / /": "FROM x\nONBUILD COPY --from=PIN / /",
    "FROM x\nonbuild run --mount=from=b true": "FROM x\nonbuild run --mount=from=PIN true",
    "FROM x\nARG B=b\nCOPY --from=$B / /": "FROM x\nARG B=b\nCOPY --from=PIN / /",
    'FROM x\nRUN --mount="type=bind,from=b" a': 'FROM x\nRUN --mount="type=bind,from=PIN" a',
    "FROM x\nRUN --mount='from=b,dst=/a' a": "FROM x\nRUN --mount='from=PIN,dst=/a' a",
    'FROM x\nRUN --mount="dst=/a c,FROM=b" a': 'FROM x\nRUN --mount="dst=/a c,FROM=PIN" a',
    'FROM x\nCOPY --from="b" / /': "FROM x\nCOPY --from=PIN / /",
}
OTHERS = [
    "ARG R=acme\nFROM ${R:+${R}/}b",
    "ARG V=3.12.1\nFROM python:${V%.*}",
    "FROM x AS build-amd64\nFROM build-$TARGETARCH",
    "FROM acme/localhost/b",
]


@pytest.fixture
def repo(repo):
    repo.declare(f"{LOCK}, org='o', images=Images(bases=[Base('b', 'D', context='.')])")
    write(repo.path, {"D": "FROM python\n"})
    return repo


def on(dockerfile):
    return task({"environment/Dockerfile": dockerfile})


def changed(repo):
    return {one["task"] for one in repo.ok("diff", "format=json").dataset["diff"]}


@pytest.mark.parametrize(("before", "after"), USERS.items())
def test_a_pin_replaces_just_the_name(before, after):
    assert with_images(before.encode(), {"b:latest": "PIN"}).decode() == after


def test_a_change_to_a_base_changes_each_user_and_no_other_task(repo):
    users = {f"user-{at}": on(text) for at, text in enumerate(USERS)}
    users["image"] = task({"task.toml": "environment.docker_image = 'localhost/b'"})
    compose = "services: {db: {image: localhost/b}}"
    users["compose"] = task({"environment/docker-compose.yaml": compose})
    users["variable"] = task(
        {
            "task.toml": "environment.env.DB = 'b'",
            "environment/docker-compose.yaml": "services: {db: {image: $DB}}",
        }
    )
    compose = "services: {db: {build: {context: .., dockerfile: tests/db}}}"
    users["apart"] = task({"environment/docker-compose.yaml": compose, "tests/db": "FROM b"})
    repo.add(users | {f"other-{at}": on(text) for at, text in enumerate(OTHERS)})
    let_the_clock_tick()
    repo.ok("release")
    write(repo.path, {"D": "FROM python:3\n"})
    assert changed(repo) == users.keys()


@pytest.mark.parametrize(
    "text", ["ARG B=b.x\nFROM ${B%.x}", "\nFROM b:$TARGETARCH", "FROM x\nCOPY --from=$OF_X / /"]
)
def test_a_name_that_only_the_build_can_resolve_is_refused(repo, text):
    repo.add({"a": on(text)})
    result = repo.fails()
    assert result.codes == ["unresolved-image"]
    assert "src/a/environment/Dockerfile:2" in result.err
    write(repo.path, {"D": text, "src/a": on("FROM b")})
    assert "--> D:2" in repo.fails().err


def test_variables_expand_as_in_a_shell(repo):
    operators = ["", "-d", ":-d", "+d", ":+d", ":-${SET}x", ":+${SET:+'$a'}/", '-"d"']
    words = [f"a${{{name}{op}}}z" for name in ("SET", "EMPTY", "UNSET") for op in operators]
    words += ["$SET-x", "'$SET'", '"$SET"', r"\$SET", "${SET:?}", "${EMPTY?}"]
    values = {"SET": "s", "EMPTY": ""}
    printed = repo.run("sh", "-c", "\n".join(f"echo {word}" for word in words), env=values).out
    assert [expand(word, values) for word in words] == printed.splitlines()


def test_a_stage_is_no_image():
    found = references(b"FROM x AS b\nFROM y\nCOPY --from=b / /\nRUN --mount=from=0 true")
    assert [reference.image for reference in found] == ["x:latest", "y:latest"]


def test_an_unused_base_names_docker_image_if_that_is_the_cause(repo):
    repo.add({"a": on("FROM b"), "a/task.toml": "environment.docker_image = 'mine'"})
    result = repo.ok()
    assert "unused-base" in result.codes
    assert "remove docker_image" in result.err and "name it in a FROM" not in result.err
    repo.add({"a/environment/Dockerfile": "FROM x"})
    assert "name it in a FROM" in repo.ok().err
