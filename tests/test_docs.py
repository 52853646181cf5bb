"""The manual is true: its examples run, its links lead somewhere, and its tables are whole."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import harbor_publisher
from doit_harbor import DOIT_CONFIG, Dataset, Shared, Trials
from harbor_publisher.base.codes import ERRORS, WARNINGS
from support import MANIFEST, PROJECT, gym_task, names, needs, needs_bwrap, rig, write

PAGES = [PROJECT / "README.md", PROJECT / "examples/README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = {"trials.md": [needs_bwrap, pytest.mark.exhaustive], "ci.md": [needs("make")]}
WORKFLOW = ".github/workflows/dataset.yml"
GIT = {
    f"GIT_{who}_{what}": "t@example.com"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def page(name):
    return (PROJECT / "docs" / name).read_text()


def files_of(name):
    return {file: text for file, _, text in BLOCK.findall(page(name)) if file}


def without_docker(text):
    return text.replace('"docker"', '"bwrap_env:BwrapEnvironment"')


@pytest.fixture
def repo(repo):
    """As a reader of the manual has it."""
    shutil.copytree(PROJECT / "examples", repo.path / "examples")
    shutil.copy(PROJECT / "tests/bwrap_env.py", repo.path)
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    repo.env |= {"PATH": programs, "HOME": str(repo.path.parent), "LC_COLLATE": "C", **GIT}
    return repo


def quoted(text):
    return set(re.findall(r"`([\w-]+)[`(]", text))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.name, marks=NEEDS.get(path.name, ()))
        for path in PAGES
        if "```console" in path.read_text()
    ],
)
def test_examples(repo, path):
    for file, language, text in BLOCK.findall(path.read_text()):
        if file:
            write(repo.path, {file: without_docker(text)})
        elif language == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                said = repo.run("sh", "-c", command, stderr=subprocess.STDOUT).out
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
    assert listed == {*ERRORS, *WARNINGS}


def test_every_public_name_is_in_the_manual():
    assert {*harbor_publisher.__all__} <= quoted(page("gym.md") + page("grade.md"))
    assert {*DOIT_CONFIG} <= quoted(page("rules.md"))
    for settings, name in ((Dataset, "rules.md"), (Shared, "layers.md"), (Trials, "trials.md")):
        assert {field.name for field in dataclasses.fields(settings)} <= quoted(page(name))


def test_every_json_field_is_in_the_manual(repo):
    repo.declare("lock='harbor.lock'")
    repo.add({"a": gym_task({"tests/.env": ""}, "org/a"), "dataset.toml": MANIFEST})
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
    files = files_of("templates.md")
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


def test_the_workflow_passes_actionlint(repo):
    actionlint = Path(rig("actionlint", "actionlint"))
    write(repo.path, files_of("ci.md"))
    said = repo.run(actionlint, "-shellcheck", actionlint.with_name("shellcheck"), WORKFLOW)
    assert said.out == ""


@pytest.mark.exhaustive
@needs_bwrap
def test_the_steps_of_the_workflow_make_a_release(repo, tmp_path):
    files = files_of("ci.md")
    trials = without_docker('Dataset("examples", "dist/harbor", trials=Trials("docker"),')
    dodo = files["dodo.py"].replace('Dataset("examples", "dist/harbor",', trials)
    repo.dodo(dodo)
    repo.git("init", "--bare", tmp_path / "origin")
    repo.git("init")
    repo.git("remote", "add", "origin", tmp_path / "origin")
    repo.git("add", ".")
    repo.git("commit", "-m", "All")
    summary, cache = tmp_path / "summary.md", tmp_path / "cache.db"
    env = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTOR": "t", "GITHUB_STEP_SUMMARY": str(summary)}
    stand_ins = 'pip() { :; }; gh() { echo "gh $*"; }\n'

    said = ""
    for job in yaml.safe_load(files[WORKFLOW])["jobs"].values():
        repo.git("clean", "-xdf")
        for step in job["steps"]:
            if "run" in step:
                said += repo.run("bash", "-ec", stand_ins + step["run"], env=env).out
            elif "cache/save" in step["uses"]:
                shutil.copy(repo.path / step["with"]["path"], cache)
            elif "cache/restore" in step["uses"] and cache.exists():
                shutil.copy(cache, repo.path / step["with"]["path"])

    assert "trials: 7 passed" in said
    assert "gh release create v1.0.0 " in said
    assert "## `examples` `1.0.0`" in summary.read_text()
    assert (tmp_path / "notes.md").read_text().startswith("## `examples` `1.0.0`")
    assert not list(repo.path.glob("dist/.harbor.publish/trials/*")), "the release played again"
    pushed = repo.git("-C", tmp_path / "origin", "show", "v1.0.0:harbor.lock")
    assert pushed == (repo.path / "harbor.lock").read_text()
