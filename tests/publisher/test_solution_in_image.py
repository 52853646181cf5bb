"""No build and no mount gives the agent a task's solution/, or a copy of it."""

import pytest
from test_checks import BOILERPLATE, COMPOSE, SOLVE, found

from support import codes, refusal, task

COPY = {"environment/d/run.sh": SOLVE, "environment/d/answer.txt": "42", "environment/in.txt": "1"}
SOLUTION = {"solution/solve.sh": SOLVE, "solution/answer.txt": "42", "solution/in.txt": "1"}
WHOLE = "build: {context: .., dockerfile: environment/Dockerfile}"

READABLE = [
    "COPY . /app\nRUN apt-get update && rm -rf /var/lib/apt/lists/*",
    "COPY . .\nRUN rm -rf /tmp/* /var/lib/apt/lists/* $TMP /tmp/*.sh",
    "COPY . /app\nRUN rm /app/in.txt && mv /a /b && chmod 700 /c && echo rm -r /app",
    "COPY . /app\nRUN find /app -name '*.pyc' -delete",
    "COPY . /app\nRUN cat <<E >/clean\nrm -r /app\nE",
    "COPY . /app\nWORKDIR /srv\nRUN rm -rf d",
    "COPY . /app\nRUN mv /app/d /srv/d && rm -r /app",
    "COPY . /app\nRUN cp -r /app /srv/ && rm -r /app",
    "COPY . /app\nRUN rm -rf /app/{d,e}",
    "COPY d /app\nRUN chown -R root:me /app && chmod -R 770 /app\nUSER me",
    "COPY . /app\nRUN find /app -type d -empty -delete && find /app ! -name '*.sh' -delete",
    "COPY . /app\nRUN rm -f /app/* || true",
    "WORKDIR /app\nCOPY . .\nRUN pushd /tmp && rm -rf ./* && popd",
    "COPY --exclude=*.txt . /app",
    "ARG FROM=d\nCOPY $FROM /app",
    "COPY d /app\nFROM x\nCOPY --from=0 /app /srv",
    "RUN --mount=target=/c cp -r /c/d /app",
]
HIDDEN = [
    "COPY in.txt /app/",
    "COPY . /app\nRUN rm -rf /app/d",
    "WORKDIR /app\nCOPY . .\nRUN sh d/run.sh; rm -f d/*",
    "COPY . .\nRUN rm -rf /workspace/d",
    "COPY d/run.sh /tmp/setup\nRUN rm /tmp/setup",
    "COPY . /app\nRUN cd /app && rm -r ./d",
    "ENV A=/app\nCOPY . $A\nRUN rm -r /app/d",
    'COPY . $APP/a\nRUN rm -r "$APP/a"',
    'COPY . /app\nRUN ["rm", "-r", "/app/d"]',
    "COPY . /app\nRUN bash -c 'rm -r /app/d'",
    "COPY . /app\nRUN <<E\nset -e\nrm -r /app/d\nE",
    "COPY . /app\nRUN find /app -name 'run.*' -delete",
    "COPY . /app\nRUN mv /app/d /tmp/ && rm -r /tmp/d",
    "WORKDIR /app\nCOPY . .\nRUN (cd src && make) && rm -rf d",
    "WORKDIR /app\nCOPY . .\nRUN cd src && make && cd - && rm -rf d",
    "COPY --exclude=d . /app",
    "ARG FROM=in.txt\nCOPY $FROM /app",
    "COPY . /app\nFROM x\nCOPY --from=0 /app/in.txt /srv",
    "RUN --mount=target=/c cp /c/in.txt /app",
]


def built(lines, more=()):
    return task({"environment/Dockerfile": f"FROM x\n{lines}\n", **SOLUTION, **dict(more)})


def composed(service, lines="", more=()):
    return built(lines, {COMPOSE: f"services:\n  main:\n    {service}\n", **dict(more)})


@pytest.mark.parametrize("lines", READABLE + HIDDEN)
def test_a_copy_is_followed_through_the_dockerfile(src, lines):
    expected = ["solution-in-image environment/d/run.sh:1"] * (lines in READABLE)
    assert found(src, built(lines, COPY)) == expected


IN_DOCKERFILE, IN_COMPOSE = "environment/Dockerfile:2", f"{COMPOSE}:3"


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (built("COPY . /app", COPY | {COMPOSE: BOILERPLATE}), "environment/d/run.sh:1"),
        (composed("volumes: [./d:/d]", "", COPY), "environment/d/run.sh:1"),
        (composed(WHOLE, "COPY . /app"), IN_DOCKERFILE),
        (composed(WHOLE, "COPY solution/answer.txt /"), IN_DOCKERFILE),
        (composed(WHOLE, "COPY . /app\nRUN rm /app/solution/solve.sh"), IN_DOCKERFILE),
        (
            composed(WHOLE[:-1] + ", target: a}", "FROM x AS a\nCOPY . /\nFROM y"),
            "environment/Dockerfile:3",
        ),
        (
            composed("build: {additional_contexts: {s: ../solution}}", "COPY --from=s . /"),
            IN_DOCKERFILE,
        ),
        (
            composed(
                "build:\n      context: ..\n      dockerfile_inline: |\n"
                "        FROM x\n        COPY . /"
            ),
            f"{COMPOSE}:7",
        ),
        (composed("volumes: ['..:/task']"), IN_COMPOSE),
        (composed("volumes: ['${CONTEXT_DIR}/../solution/answer.txt:/a:ro']"), IN_COMPOSE),
        (composed("volumes_from: [db]\n  db: {image: db, volumes: ['..:/task']}"), f"{COMPOSE}:4"),
        (composed("secrets: [s]\nsecrets: {s: {file: ../solution/answer.txt}}"), f"{COMPOSE}:4"),
        (
            composed(
                "volumes: [v:/v]\nvolumes: {v: {driver_opts: {o: bind, device: $CONTEXT_DIR/..}}}"
            ),
            f"{COMPOSE}:4",
        ),
        (
            composed(
                "extends: {file: b, service: b}",
                "",
                {"environment/b": "services: {b: {volumes: [..:/t]}}"},
            ),
            "environment/b:1",
        ),
        (
            built(
                "COPY solution/answer.txt /",
                {"environment/solution": {"solve.sh": SOLVE, "answer.txt": "42"}},
            ),
            "environment/solution/solve.sh:1",
        ),
        (
            built("COPY . /", {"environment/solution": {"solve.sh": "old", "answer.txt": "42"}}),
            "environment/solution/answer.txt:1",
        ),
        (composed(WHOLE, "COPY environment /app\nCOPY tests/test.sh /"), None),
        (composed(WHOLE, "COPY . /app", {"environment/Dockerfile.dockerignore": "solution"}), None),
        (composed(WHOLE, "COPY . /app\nRUN rm -r /app/solution"), None),
        (composed("volumes: ['..:/task', /task/solution]"), None),
        (composed("init: true\n  db: {image: db, volumes: ['..:/task']}"), None),
        (built("COPY . /app", {"environment/in.txt": "1", "environment/answer.txt": "42"}), None),
        (
            built("COPY in.txt /app", {"environment/in.txt": "1", "environment/solve.sh": SOLVE}),
            None,
        ),
    ],
)
def test_what_a_build_or_a_mount_takes(src, content, place):
    assert found(src, content) == ([f"solution-in-image {place}"] if place else [])


@pytest.mark.parametrize("service", ["build: {context: ..}", "build: ./db", "env_file: app.env"])
def test_a_build_or_a_file_that_the_published_task_lacks_is_one_error(src, service):
    content = composed(service, "", {"Dockerfile": "FROM x\nCOPY . /"})
    assert found(src, content) == [f"unpublished-mount {IN_COMPOSE}"]


def test_a_copy_of_a_folder_of_bytecode_is_one_error(src):
    content = built("COPY bin /x/", {"environment/bin/a.pyc": "x"})
    assert codes(refusal(src, {"a": content})) == ["dropped-copy-source"]


def test_a_mount_of_the_whole_dataset_has_both_faults(src):
    faults = [f"{code} {IN_COMPOSE}" for code in ("unpublished-mount", "solution-in-image")]
    assert found(src, composed("volumes: ['../..:/all']")) == faults


def test_the_error_names_the_whole_copy_and_no_input(src):
    text = refusal(src, {"a": built("COPY . /app", COPY)})
    assert codes(text) == ["solution-in-image"]
    assert "environment/d/answer.txt" in text and "in.txt" not in text
