"""The manual is true: its examples run, its links lead somewhere, and its tables are whole."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import harbor_publisher
import stand_in_engine
from doit_harbor import DOIT_CONFIG, Dataset, Images, Shared, Trials
from harbor_publisher.base.codes import ERRORS, SILENCEABLE
from repo import without_counts
from support import LOCK, MANIFEST, PROJECT, gym_task, names, needs, needs_bwrap, rig, task, write

README, TUTORIAL = PROJECT / "README.md", PROJECT / "docs/tutorial.md"
START = PROJECT / "docs/start.md"
PAGES = sorted([*PROJECT.glob("*.md"), PROJECT / "examples/README.md", *PROJECT.glob("docs/*.md")])
DODO = (PROJECT / "dodo.py").read_text()
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PLAYS = [needs_bwrap, pytest.mark.exhaustive]
NEEDS = {"trials.md": PLAYS, "maintain.md": PLAYS, "ci.md": [needs("make")]}
ONE_DOIT = re.compile(r"doit ([\w =:/.,-]*?)( 2>/dev/null)?")
GIT = {
    f"GIT_{who}_{what}": "t@example.com"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def page(name):
    return (PROJECT / "docs" / name).read_text()


def files_of(name, before="\0"):
    return {file: text for file, _, text in BLOCK.findall(page(name).partition(before)[0]) if file}


def without_docker(text):
    return text.replace('"docker"', '"bwrap_env:BwrapEnvironment"')


@pytest.fixture
def repo(repo):
    """As a reader of the manual has it."""
    shutil.copytree(PROJECT / "examples", repo.path / "examples")
    shutil.copy(PROJECT / "tests/helpers/bwrap_env.py", repo.path)
    repo.dodo(DODO)
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    repo.env |= {"PATH": programs, "HOME": str(repo.path.parent), "LC_COLLATE": "C", **GIT}
    stand_in_engine.install(repo)
    return repo


def quoted(text):
    return set(re.findall(r"`([\w-]+)[`(]", text))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.name, marks=NEEDS.get(path.name, ()))
        for path in PAGES
        if "```console" in path.read_text() and path not in (README, TUTORIAL, START)
    ],
)
def test_examples(repo, path):
    if path.name == "trials.md":
        add_settings(repo, 'trials=Trials("docker", on="request")')
    follow(repo, path)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("path", "ids"), [(README, ["hello"]), (TUTORIAL, ["hello", "total"])])
def test_from_an_empty_folder_in_docker(repo, engine, path, ids):
    shutil.rmtree(repo.path)
    repo.path.mkdir()
    repo.env["PATH"] = repo.env["PATH"].partition(":")[2]
    follow(engine("docker"), path)
    assert names(repo.path / "dist/harbor") == ids


@pytest.mark.exhaustive
@needs_bwrap
def test_from_an_existing_benchmark_to_its_first_release(repo):
    shutil.rmtree(repo.path / "examples")
    (repo.path / "dodo.py").unlink()
    unsolved = {
        "environment/Dockerfile": "FROM bench-base\n",
        "tests/test.sh": "#!/bin/sh\ngrep -c hello /app/out >/logs/verifier/reward.txt ||"
        " echo 0 >/logs/verifier/reward.txt\n",
    }
    specs = {
        "essay": task(unsolved),
        "greet": task(unsolved | {"solution/solve.sh": "#!/bin/sh\necho hello >/app/out\n"}),
        "legacy": task(unsolved | {"solution/solve.sh": "#!/bin/sh\necho bye >/app/out\n"}),
    }
    benchmark = {
        ".gitignore": "/tasks/\n",
        "docker/Dockerfile": "FROM python:3.12-slim\n",
        "scripts/generate.sh": "rm -rf tasks && cp -r .specs tasks\n",
        ".specs": specs,
    }
    write(repo.path, benchmark)
    repo.git("init")
    follow(repo, START)
    assert 'name = "acme/greet"' in (repo.path / "dist/harbor/greet/task.toml").read_text()


@pytest.mark.exhaustive
@needs_bwrap
def test_harbor_hides_a_verifier_that_fails_after_an_agents_timeout(repo):
    from fastapi.testclient import TestClient
    from harbor.viewer import create_app

    slow = {
        "task.toml": "[agent]\ntimeout_sec = 0.5\n",
        "solution/solve.sh": "#!/bin/sh\nsleep 5\n",
    }
    broken = task(slow | {"tests/test.sh": "#!/bin/sh\necho crashed\n"})
    write(repo.path, {"tasks": {"sound": task(slow), "broken": broken}})
    run = "harbor run -p tasks -a oracle -e bwrap_env:BwrapEnvironment --job-name real"
    # After a timeout, asyncio may print a traceback as Harbor exits.
    repo.run(*run.split(), env={"PYTHONPATH": "."}, stderr=subprocess.DEVNULL)
    job = repo.path / "jobs/real"
    [stats] = json.loads((job / "result.json").read_text())["stats"]["evals"].values()
    assert stats["metrics"] == [{"mean": 1.0}]
    rows = TestClient(create_app(job.parent)).get("/api/jobs/real/tasks").json()["items"]
    assert {row["task_name"]: (row["exception_types"], row["avg_reward"]) for row in rows} == {
        "sound": (["AgentTimeoutError"], 1.0),
        "broken": (["AgentTimeoutError"], None),
    }
    assert [path.read_text() for path in job.glob("broken*/verifier/*.txt")] == ["crashed\n"]


def test_the_guides_start_from_this_projects_dodo_file():
    assert f"```python\n{DODO}```" in page("concepts.md")


def add_settings(repo, settings, dodo=DODO):
    before, setting, after = re.split("(sync_digests=True|lock=.*?(?=,))", dodo, maxsplit=1)
    repo.dodo(without_docker(f"{before}{setting}, {settings.strip().rstrip(',')}{after}"))


def said_by(repo, command, must_fail):
    """A line with just one doit is forked from a warm process, which is much quicker."""
    if not (found := ONE_DOIT.fullmatch(command)):
        return without_counts(repo.run("sh", "-c", command, stderr=subprocess.STDOUT).out)
    result = repo.doit(*found[1].split())
    assert bool(result.status) == must_fail, result
    return ("" if found[2] else result.err) + result.out


def follow(repo, path):
    dodo = DODO
    for file, language, text in BLOCK.findall(path.read_text()):
        if file == "dodo.py":
            dodo = text
            repo.dodo(without_docker(text))
        elif file:
            write(repo.path, {file: without_docker(text)})
        elif settings := re.fullmatch(r"Dataset\(\s*\.\.\.,(.*)\)\n", text, re.DOTALL):
            add_settings(repo, settings[1], dodo)
            repo.ok("list")
        elif language == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                said = said_by(repo, command, must_fail=bool(re.search(r"error[\[ ]", shown)))
                pattern = ".*".join(map(re.escape, shown.split("...")))
                assert re.fullmatch(pattern, said, re.DOTALL), f"$ {command}\n{said}"
        else:
            assert language in ("sh", "text", "gitignore"), f"this block is never run:\n{text}"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(PROJECT)))
def test_links(path):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]


def test_the_codes_are_those_of_the_manual():
    listed = quoted(" ".join(re.findall(r"^\| (`[^|]*)", page("codes.md"), re.MULTILINE)))
    assert listed == {*ERRORS, *SILENCEABLE}


def test_every_public_name_is_in_the_manual():
    assert {*harbor_publisher.__all__} <= quoted(page("gym.md") + page("verifiers.md"))
    assert {*DOIT_CONFIG} <= quoted(page("rules.md"))
    for settings in (Dataset, Shared, Trials, Images):
        section = page("rules.md").partition(f"## `{settings.__name__}`")[2].partition("\n## ")[0]
        assert {field.name for field in dataclasses.fields(settings)} <= quoted(section)


def test_no_message_cites_the_manual_which_an_install_lacks():
    sources = [*PROJECT.glob("rules/**/*.py"), *PROJECT.glob("publisher/**/*.py")]
    assert [path for path in sources if re.search(r"docs/\w+\.md", path.read_text())] == []


def test_every_json_field_is_in_the_manual(repo):
    repo.declare(LOCK)
    repo.add({"a": gym_task({"task_data.json": '{"a": NaN}'}, "org/a"), "dataset.toml": MANIFEST})
    dataset = repo.ok("grade", "release", "format=json").dataset
    parts = [
        dataset,
        dataset["grades"],
        dataset["versions"],
        dataset["diagnostics"][0]["places"][0],
    ]
    parts += [dataset[name][0] for name in ("changes", "diagnostics", "diff")]
    assert {field for part in parts for field in part} <= quoted(page("reports.md"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", ["Parquet", "Hugging Face"])
def test_rows_from_other_tables(repo, source):
    repo.python = rig("tables")
    files = files_of("templates.md", before="## Write an adapter")
    module, rows = re.search(rf"\| {source} \| `(.*)` \| `(.*)` \|", page("templates.md")).groups()
    dodo = re.sub("rows = csv.*", f"rows = {rows}", files["dodo.py"])
    write(repo.path, files | {"dodo.py": dodo.replace("import csv", f"import {module}")})
    # A folder by the name of a dataset stands in for the hub.
    write(repo.path, {"acme/sums/test.csv": files["sums.csv"]})
    convert = "from pyarrow import csv, parquet as p; p.write_table(csv.read_csv(A), B)"
    repo.run(repo.python, "-c", f"A, B = 'sums.csv', 'sums.parquet'; {convert}")
    repo.ok(env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(repo.path.parent / "hub")})
    assert names(repo.path / "dist/sums") == ["sum-1", "sum-3"]
    assert "timeout_sec = 90" in (repo.path / "dist/sums/sum-3/task.toml").read_text()
