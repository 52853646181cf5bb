"""What is said of COPY and .dockerignore is what a real builder does."""

import pytest

from dockerignore_cases import FILES, IGNORED
from harbor_publisher import pipeline
from harbor_publisher.images.dockerignore import docker_rules
from harbor_publisher.options import Options
from harbor_publisher.pipeline.task import read_task
from support import files, task, write

pytestmark = pytest.mark.exhaustive
COPIES = [
    ("COPY src/lib/b.py /", "**\n!src/*"),
    ("COPY src/lib/b.py /", "*\n!Dockerfile"),
    ("COPY src /src", "src"),
    ("COPY src /src", "lib"),
    ("COPY ../src/./a.py /", ""),
    ("copy --chown=1:1 a.py \\\n\n# why\n  gone /x/", ""),
    ('COPY ["b.txt", "gone", "/x/"]', ""),
    ("LABEL a=b \\\n\n  add=c d=e\nCOPY a.py /", ""),
]
BUILD_EACH = """for task in "$@"; do
    podman build --quiet --output "$task/image" "$task/environment" >"$task/log" 2>&1 || true
done"""


def with_context(line, ignore, paths=FILES):
    context = {"Dockerfile": f"FROM scratch\n{line}\n", ".dockerignore": ignore}
    return task({"environment": dict.fromkeys(paths, "") | context})


def every_ignore_case():
    """One context, in which each case has a folder, since a build takes a second."""
    lines = ["#top", "./x/../gone"]
    for at, text in enumerate(IGNORED):
        for line in text.splitlines():
            lines.append(f"!{at}/{line[1:]}" if line.startswith("!") else f"/{at}/{line}")
    paths = {f"{at}/{file}" for at in range(len(IGNORED)) for file in FILES}
    return paths | {"#top", "gone"}, "\n".join(lines)


def test_podman_agrees(src, engine):
    paths, ignore = every_ignore_case()
    copies = {f"copy-{at}": case for at, case in enumerate(COPIES)}
    write(src, {"all": with_context("COPY . /", ignore, paths)})
    write(src, {name: with_context(*case) for name, case in copies.items()})
    engine("podman").run("sh", "-c", BUILD_EACH, "sh", "all", *copies, cwd=src)

    assert paths - files(src / "all/image") == set(filter(docker_rules(ignore).excludes, paths))

    reader = pipeline.Reader(Options(str(src), ""), str(src))
    failed, warned = set(), set()
    for name, case in copies.items():
        if not (src / name / "image").exists():
            failed.add(case)
        if read_task(reader, pipeline.TaskSource(name, str(src / name)))[0].problems:
            warned.add(case)
    assert warned == failed
    assert len(failed) == 4
