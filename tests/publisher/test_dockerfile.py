"""Reading a Dockerfile and a .dockerignore. test_real_builder.py compares with a real builder."""

import pytest

from dockerignore_cases import FILES, IGNORED, ONLY_DOCKER
from harbor_publisher.images.dockerfile import copy_sources, instructions, stages
from harbor_publisher.images.dockerignore import docker_rules

RUN_ALL = "RUN a <<A 3<<-'B C' <<\\D\nCOPY a b\n A\nA\n\tB C\nD\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffarg A\r\n\r\n  From\tx \r\n", [("ARG", "A", 1, 1), ("FROM", "x", 3, 3)]),
        ("RUN a \\ \n\n # why \\\n b\\\nc\nUSER u", [("RUN", "a  bc", 1, 5), ("USER", "u", 6, 6)]),
        ("# a \\\nRUN a \\\n\n", [("RUN", "a", 2, 2)]),
        ("RUN a \\\\\nUSER u", [("RUN", "a \\\\", 1, 1), ("USER", "u", 2, 2)]),
        ("# syntax=x\n#ESCAPE = `\nRUN a`\nb\\\nX", [("RUN", "ab\\", 3, 4), ("X", "", 5, 5)]),
        ("# why\n# escape=`\nRUN a\\\nb", [("RUN", "ab", 3, 4)]),
        (f"{RUN_ALL}USER u", [("RUN", "a <<A 3<<-'B C' <<\\D", 1, 6), ("USER", "u", 7, 7)]),
        ("ONBUILD run << E\r\nX\r\nE\r\n", [("ONBUILD", "run << E", 1, 3)]),
        ("RUN <<E\nX", [("RUN", "<<E", 1, 1), ("X", "", 2, 2)]),
        *(
            (f"{name} {value}\nE", [(name, value, 1, 1), ("E", "", 2, 2)])
            for name, value in [("RUN", "a ' <<E '"), ("RUN", "a <<<E"), ("ENV", "a <<E")]
        ),
    ],
)
def test_instructions(text, expected):
    assert instructions(text.encode()) == expected


def test_stages_start_at_a_from():
    found = stages(b"ARG A\nFROM x\nUSER u\nFROM y\n")
    assert [[one.name for one in stage] for stage in found] == [["FROM", "USER"], ["FROM"]]


@pytest.mark.parametrize(
    ("line", "sources"),
    [
        ("COPY --chown=$U --link a ./b/ *.py [ab].c $DIR", ["a", "./b/", "*.py", "[ab].c"]),
        ('COPY --link [ "a b" , "c", "/" ]', ["a b", "c"]),
        ("ADD https://example.com/a git@example.com:b c /", ["c"]),
        ("COPY <<E a /\nx\nE", ["a"]),
        *((line, []) for line in ("COPY --from=x a /", "RUN a b", "COPY")),
        *((f"COPY {words} /", None) for words in ("a $B", "'a'", '"a b"', "a\\ b")),
        ('COPY ["${A}", "/"]', None),
    ],
)
def test_copy_sources(line, sources):
    assert copy_sources(instructions(line.encode())[0]) == sources


@pytest.mark.parametrize(("text", "hidden"), (IGNORED | ONLY_DOCKER).items())
def test_dockerignore(text, hidden):
    assert set(filter(docker_rules(text).excludes, FILES)) == set(hidden.split())


@pytest.mark.parametrize("text", ["**/*.py\n!src", "*\n!src/a.py\nsrc"])
def test_where_builders_differ_it_is_not_known(text):
    rules = docker_rules(text)
    assert (rules.excludes("src/a.py"), rules.may_exclude("src/a.py")) == (False, True)
