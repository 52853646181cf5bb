"""The problems for what is sure to go wrong, and what must not set them off."""

import pytest
from harbor.models.task import config as harbors

from harbor_publisher import pipeline
from harbor_publisher.model.schema import KEYS, LISTS
from harbor_publisher.options import Options
from harbor_publisher.pipeline.task import read_task
from support import FOLDER, VERIFIER, codes, gym_task, refusal, task, write

SEPARATE = {"task.toml": "verifier.environment_mode = 'separate'"}
STEP = {"task.toml": '[[steps]]\nname = "s"\n', "steps/s/instruction.md": "Step."}
IF = "if [ $? -eq 0 ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt"
SOLVE = "#!/bin/sh\necho 42 >answer.md\n"
SOLVED = {"solution/solve.sh": SOLVE}
LEAKED = SOLVED | {"environment/d/run.sh": SOLVE}
PATCH = (
    "diff --git a/t/test_x.py b/t/test_x.py\n--- /dev/null\n+++ b/t/test_x.py\n@@ -0,0 +1 @@\n+x\n"
)
PATCHED = SOLVED | {"solution/fix.patch": PATCH}
COMPOSE = "environment/docker-compose.yaml"
BOILERPLATE = "services: {main: {build: {context: '${CONTEXT_DIR}'}, image: '${MAIN_IMAGE_NAME}'}}"
SIDECAR = {COMPOSE: "services: {db: {build: db}}", "environment/db/Dockerfile": "FROM x\nCOPY x /"}
WHOLE = {COMPOSE: "services: {main: {build: {context: .., dockerfile: environment/Dockerfile}}}"}
BROKEN = {"tests/bad.py": "def"}


def docker(lines, more=()):
    return task({"environment/Dockerfile": f"FROM x\n{lines}\n", **dict(more)})


def script(text, more=()):
    return task({"tests/test.sh": f"#!/bin/bash\n{text}\n", **dict(more)})


def solved(text, more):
    return script(text, SOLVED | more)


def verifier_image(lines, more=()):
    return task({**SEPARATE, "tests/Dockerfile": f"FROM x\n{lines}\n", **dict(more)})


def ignoring(text):
    return docker(
        "COPY src/lib/b.py /", {"environment": {"src/lib/b.py": "", ".dockerignore": text}}
    )


def config(text):
    return task({"task.toml": f"\n{text}"})


def found(src, content):
    """Each warning's code and place, with no Harbor."""
    write(src, {"a": content, "verifier.py": f"\nimport lib\n{VERIFIER}", "lib.py": ""})
    reader = pipeline.Reader(Options(str(src), ""), str(src))
    plan, _ = read_task(reader, pipeline.TaskSource("a", str(src / "a")))
    return [
        f"{p.code} {p.path.removeprefix(f'{src}/').removeprefix('a/')}:{p.line}"
        for p in plan.problems
    ]


MISSING = "missing-copy-source environment/Dockerfile:2"
WARNED = [
    (docker("COPY data.csv /app/"), MISSING),
    (docker("copy --chown=1:1 Dockerfile \\\n # why\n ./data.csv /app/"), MISSING),
    (docker('ADD ["my data", "/app/"]'), MISSING),
    (docker("COPY ../tests/test.sh /app/"), MISSING),
    (docker("COPY d /d", {"environment/d/x": "", "environment/.dockerignore": "./d/"}), MISSING),
    (
        docker("COPY x.csv /", {"environment/x.csv": "", "environment/.dockerignore": "*\n!y"}),
        MISSING,
    ),
    (
        docker("RUN cat <<EOF\nCOPY a b\nEOF\nCOPY c d"),
        "missing-copy-source environment/Dockerfile:5",
    ),
    (
        task({**SEPARATE, "tests/Dockerfile": "FROM x\nCOPY test.sh x /"}),
        "missing-copy-source tests/Dockerfile:2",
    ),
    (
        docker("COPY d /d", {"environment/d/e": FOLDER}),
        "empty-copy-source environment/Dockerfile:2",
    ),
    *(
        (
            task({"environment/Dockerfile": None, f"environment/{name}": ""}),
            f"misnamed-environment environment/{name}:1",
        )
        for name in ("dockerfile", "docker-compose.yml", "Containerfile")
    ),
    *(
        (config(text), "mistyped-key task.toml:2")
        for text in (
            *(
                "environment.memroy_mb = 1",
                "[verifer]\ntimeout_sec = 1",
                "agent.allow_internet = true",
            ),
            *("environment.Build-Timeout-Sec = 1", "environment.cpu = 1", "timeout_sec = 1"),
            *(
                "verifier.environment.gpu = 1",
                "environment.cpsu = 1",
                "environment.allow_internett = false",
                "[metdata]\nx = 1",
                "task.artifacts = []",
            ),
        )
    ),
    (
        script(f"set -euo pipefail\npytest \\\n  x\n\n# now\n{IF}"),
        "exit-before-reward tests/test.sh:7",
    ),
    (script("if true; then\n  echo )\nfi"), "script-syntax tests/test.sh:3"),
    (task({"solution/solve.sh": "echo 'open"}), "script-syntax solution/solve.sh:1"),
    (
        script("uv run pytest -q /tests/t.py::x", {"tests/t.py": "\ndef"}),
        "script-syntax tests/t.py:2",
    ),
    (solved("pytest /tests/t.py", {"solution/t.py": ""}), "test-in-solution tests/test.sh:2"),
    (
        solved("python3 -m pytest test_x.py", {"solution/test_x.py": ""}),
        "test-in-solution tests/test.sh:2",
    ),
    (gym_task({"tests/verifier.py": None}), "missing-module verifier.py:2"),
    (
        task({"instruction.md": "# canary 1\n<!-- to\ndo -->\n"}),
        "empty-instruction instruction.md:1",
    ),
    (task(STEP | {"steps/s/instruction.md": b"\n\xe9"}), "not-utf8 steps/s/instruction.md:2"),
    (task({"README.md": "x".encode("utf-16")}), "not-utf8 README.md:1"),
    (task({"trajectory.json": "\n{"}), "bad-trajectory trajectory.json:2"),
    (
        task({"task.toml": "\nenvironment.os = 'Windows'", "solution/answer.md": ""}),
        "windows-script task.toml:2",
    ),
    (task({"wrong/x/answer.txt": ""}), "unusable-wrong-answer wrong/x:1"),
    (task({"wrong/answer.md": ""}), "unusable-wrong-answer wrong/answer.md:1"),
    (ignoring("*\n!Dockerfile"), MISSING),
    (docker("COPY x $HOME/"), MISSING),
    (config("environment.memory = 4096"), "mistyped-key task.toml:2"),
    (config("verifier.environment.storage = 1.5"), "mistyped-key task.toml:2"),
    (config("steps = [{ verifier.environment.memory = 1 }]"), "mistyped-key task.toml:2"),
    (script(f"set -e; pytest >log 2>&1; {IF}"), "exit-before-reward tests/test.sh:2"),
    (script(f"set -o errexit\npython - <<E\nx\nE\n{IF}"), "exit-before-reward tests/test.sh:6"),
    (task({"tests/test.sh": f"#!/bin/sh -e\npytest\n{IF}"}), "exit-before-reward tests/test.sh:3"),
    *(
        (script(f"{command} /tests/bad.py", BROKEN), "script-syntax tests/bad.py:1")
        for command in ("timeout 9 python3 -u", "uv run", "uvx -w pytest pytest --ctrf x -rA")
    ),
    *(
        (solved(command, more), "test-in-solution tests/test.sh:2")
        for command, more in [
            ("cd /app && pytest t/test_x.py", PATCHED),
            ("pytest t/test_x.py::a\npytest t/test_x.py::b", PATCHED),
            ("python t/test_x.py", {"solution/solve.sh": f"git apply <<E\n{PATCH}E\n"}),
            ("pytest checks.py", {"solution/checks.py": ""}),
            ("./run_tests.sh", {"solution/run_tests.sh": ""}),
        ]
    ),
    (task({"solution/solution.sh": ""}), "solution-without-solve solution:1"),
    (task(STEP | {"solution/x.py": ""}), "solution-without-solve solution:1"),
    *(
        (content, "solution-in-image environment/d/run.sh:1")
        for content in (
            *(docker(f"COPY {source} /app/", LEAKED) for source in (".", "d", "./d/*.sh")),
            docker("RUN rm x\nFROM y AS base\nCOPY d d\nFROM base\nRUN chmod +x d/run.sh", LEAKED),
            task(
                LEAKED
                | {"environment/Dockerfile": None, "task.toml": "environment.docker_image='x'"}
            ),
        )
    ),
    *(
        (verifier_image(lines, {"tests/needs.txt": ""}), "tests-not-in-image tests/Dockerfile:1")
        for lines in ("", "RUN pip install pytest", "COPY needs.txt /")
    ),
    (docker("COPY x /", {COMPOSE: BOILERPLATE}), MISSING),
    (docker("COPY x /", WHOLE | {"environment/x": ""}), MISSING),
    (
        docker("COPY d /", {COMPOSE: BOILERPLATE, "environment/d": FOLDER}),
        "empty-copy-source environment/Dockerfile:2",
    ),
    (task(SIDECAR | {"environment/x": ""}), "missing-copy-source environment/db/Dockerfile:2"),
    (
        verifier_image("", {"tests/docker-compose.yaml": BOILERPLATE}),
        "tests-not-in-image tests/Dockerfile:1",
    ),
    (task({COMPOSE: "\nservices: ]"}), f"unresolved-compose {COMPOSE}:2"),
    *(
        (
            docker("COPY Dockerfile /", {f"environment/{name}": ""}),
            f"misnamed-environment environment/{name}:1",
        )
        for name in ("docker-compose.yml", "compose.yaml")
    ),
    *(
        (config(text), "mistyped-key task.toml:2")
        for text in (
            "artifacts = [{ destinaton = 'a' }]",
            "[[verifier.collect]]\nservise = 'a'",
            "[[environment.mcp_servers]]\ntranport = 'a'",
        )
    ),
    (config("steps = [{ artifacts = ['a', { exlude = [] }] }]"), "mistyped-key task.toml:2"),
    *(
        (task({f"tests/{name}": text}), f"test-in-solution tests/{name}:2")
        for name, text in [
            ("t.py", "import os\nrun(['bash', '/solution/solve.sh'])"),
            ("t.py", "import os\nos.system(f'cd {a} && sh /solution/solve.sh')"),
            ("t.py", "print 'Python 2'\nrun('/solution/solve.sh')"),
            ("lib/a.sh", '# /solution/solve.sh\nS="/solution/solve.sh"'),
            ("run", "#!/bin/sh\n/solution/solve.sh"),
        ]
    ),
    (solved("bash /solution/solve.sh", {}), "test-in-solution tests/test.sh:2"),
    (task({"wrong/x/solve.sh": "true\r\n"}), "crlf-script wrong/x/solve.sh:1"),
    (task({"wrong/x/solve.sh": "\nfi"}), "script-syntax wrong/x/solve.sh:2"),
]
SILENT = [
    docker("RUN psql <<\\SQL\nCOPY t FROM stdin;\nSQL"),
    docker("RUN apk \\\n\n  add curl git"),
    ignoring("**\n!src/*"),
    config("environment.memory = '4G'"),
    *(
        script(f"{before}\n{IF}")
        for before in (
            "(\nset -e\nmake\n)\npytest",
            "bash -c '\nset -e\nmake\n'\npytest",
            "f() {\nset -e\n}\npytest",
            "set -- -e\npytest",
            "set -e\npytest &",
            "set -e\n! pytest",
            "set -e\npython - <<E || true\nx\nE",
            "set -e\npython - <<E | tee log\nx\nE",
            "set -e\nif true; then set +e; fi\npytest",
        )
    ),
    *(
        script(f"{command} /tests/bad.py", BROKEN)
        for command in (
            *("python3 -m tool", "python -c 'import sys'", "pytest --ignore", "echo python"),
            *("uv run --with pytest lint", "timeout 9 lint python", "python $TOOL", "bash x.sh"),
        )
    ),
    solved("pytest t/test_x.py", PATCHED | {"tests/test.patch": PATCH}),
    solved("pytest t/test_x.py", PATCHED | {"tests/all.tar.gz": ""}),
    solved(
        "pytest t/test_x.py", {"solution/fix.patch": PATCH.replace("/dev/null", "a/t/test_x.py")}
    ),
    solved("[ -f t/test_x.py ] && pytest t/test_x.py", PATCHED),
    solved("python main.py", {"solution/main.py": ""}),
    task({"solution/.gitkeep": ""}),
    task(STEP | {"solution/x.py": "", "steps/s/solution/solve.sh": ""}),
    docker("", LEAKED),
    docker("COPY . .", LEAKED | {"environment/.dockerignore": "**/*.sh"}),
    docker("COPY d d\nFROM y\nCOPY --from=0 /out /out", LEAKED),
    docker("COPY d d\nRUN d/run.sh && rm -r d", LEAKED),
    docker("COPY . .", LEAKED | {"environment/d/run.sh": SOLVE.replace("42", "41")}),
    docker("COPY . .", {"solution/solve.sh": "#!/bin/sh\n", "environment/x.sh": "#!/bin/sh\n"}),
    *map(verifier_image, ("COPY . /tests/", "COPY *.sh /tests/", "COPY --from=y /tests /tests")),
    *map(verifier_image, ("COPY $FILES /tests/", "RUN --mount=target=/c cp -r /c /tests")),
    verifier_image("", {"task.toml": "verifier.environment.docker_image = 'x'"}),
    task({"wrong/x/solve.sh": "true\n", "wrong/x/data.sh": "fi\r\n"}),
    docker("COPY --from=y /a /b\nCOPY $X *.txt . /app/\nADD https://example.com/x /x"),
    docker("COPY <<EOF /x\nCOPY a b\nEOF\n# COPY c d\nRUN echo \\\n COPY e f"),
    docker("COPY x /x\nFROM y AS unused\nFROM z"),
    docker("COPY d/ /d", {"environment/d/x": "", "environment/.dockerignore": "d/*\nx"}),
    docker("COPY x /x", {"environment/x": "", "environment/.dockerignore": "*\n!x"}),
    docker("COPY x /x", {"task.toml": "environment.docker_image = 'y'"}),
    docker("COPY environment/x tests /x", WHOLE | {"environment/x": ""}),
    docker("COPY x /x", {COMPOSE: "services: {main: {build: !reset null, image: x}}"}),
    docker("COPY x /x", {COMPOSE: "services: {main: {build: 'https://example.com/a.git'}}"}),
    task(SIDECAR | {"environment/db/x": ""}),
    task(SIDECAR | {COMPOSE: "services: {db: {build: db, profiles: [debug]}}"}),
    *(docker(f"COPY {one} /", {"environment/docker-compose.yml": ""}) for one in (".", "*.yml")),
    config("agent.url = 'a'\nartifacts = ['a', { source = 'a', env = 1 }]"),
    task({"tests/t.py": '"""/solution/solve.sh"""\nf"{b}/solution/solve.sh" # /solution/solve.sh'}),
    script('sh /app/solution/solve.sh "$A"/solution/solve.sh # /solution/solve.sh'),
    task({"tests/notes.md": "/solution/solve.sh"}),
    task({"tests/Dockerfile": "FROM x\nCOPY x /"}),
    task(
        {"environment/Dockerfile": None, "environment/image.def": "", "environment/dockerfile": ""}
    ),
    config(
        "[scenario]\ntimeout_sec = 1\n[agents]\nmine = 1\n"
        "[metadata]\nmemroy_mb = 1\n[task]\ntags = []"
    ),
    config("name = 'x'\nenvironment.memory = '1G'\nenvironment.tpus_wanted = 1"),
    *(
        script(f"{before}\n{IF}")
        for before in (
            *(
                "pytest",
                "set -e\npytest || true",
                "set -e\nset +e\npytest",
                "set -e\npytest | tee x",
            ),
            *("set -e\ntrap f EXIT\npytest", "set -e\necho 0 >/logs/verifier/reward.txt\npytest"),
            "cat <<EOF\nset -e\nEOF\npytest",
        )
    ),
    script("shopt -s extglob\nls !(x)"),
    script("exit 0\n)))"),
    task({"tests/test.sh": "#!/usr/bin/env python3\nprint((1))\nfi"}),
    script("python /tests/run.py /tests/bad.py", {"tests/run.py": "", "tests/bad.py": "def"}),
    solved("pytest test_x.py", {"solution/test_x.py": "", "instruction.md": "Write test_x.py."}),
    solved("python /app/main.py", {"solution/main.py": ""}),
    gym_task({"tests/verifier.py": f"import helper\n{VERIFIER}", "tests/helper.py": ""}),
    task({"instruction.md": "# Say hello\n"}),
    task({"task.toml": "environment.os = 'windows'", "wrong/README.md": ""}),
]


@pytest.mark.parametrize(("content", "warning"), WARNED)
def test_warned(src, content, warning):
    assert found(src, content) == [warning]


@pytest.mark.parametrize("content", SILENT)
def test_silent(src, content):
    assert found(src, content) == []


@pytest.mark.parametrize(
    ("make", "unit"),
    [
        *((docker, unit) for unit in ("RUN " + "a" * 40 + " <<b\n", "RUN \\\n")),
        *(
            (lambda text: docker(f"COPY {text}"), unit)
            for unit in ("[", '["', '"', "<<", "1", "--a ")
        ),
        *((script, unit) for unit in ("((x<<n))\n",)),
        *((lambda text: ignoring(f"{text}x"), unit) for unit in ("[", "*?", "**/")),
    ],
)
def test_a_megabyte_of_odd_text_is_read_to_its_end(src, make, unit):
    """A scan that recurses would raise here, and a quadratic one would take hours."""
    content = make(unit * (1_000_000 // len(unit))) | {"tests/.env": ""}
    assert found(src, content) == ["private-file tests/.env:1"]


def test_a_copied_file_that_the_gitignore_keeps_out(src):
    content = docker("COPY x.csv /", {"environment/x.csv": "", ".gitignore": "*.csv"})
    assert found(src, content) == [MISSING, "private-file environment/x.csv:1"]


def test_a_trajectory_that_harbors_model_refuses(src):
    assert codes(refusal(src, {"a": task({"trajectory.json": "{}"})})) == ["bad-trajectory"]


@pytest.mark.parametrize(
    ("table", "model"),
    {
        "root": "TaskConfig",
        "task": "PackageInfo",
        "steps": "StepConfig",
        "artifacts": "ArtifactConfig",
        "collect": "VerifierCollectConfig",
        "mcp_servers": "MCPServerConfig",
        **{
            name: f"{name.title()}Config"
            for name in sorted(KEYS.keys() - {"root", "task", "steps", *LISTS})
        },
    }.items(),
)
def test_the_keys_are_harbors(table, model):
    renamed = {"root": {"version"}, "environment": {"memory", "storage"}}.get(table, set())
    assert KEYS[table] == getattr(harbors, model).model_fields.keys() | renamed
