"""The manual is true: its examples run, its links lead somewhere, and its tables are whole."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys

import pytest

import harbor_publisher
from doit_harbor import DOIT_CONFIG, Dataset, Trials
from harbor_publisher.base.codes import ERRORS, WARNINGS
from support import PROJECT, gym_task, needs, needs_bwrap, write

PAGES = [PROJECT / "README.md", PROJECT / "examples/README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = {"trials.md": [needs_bwrap, pytest.mark.exhaustive], "ci.md": [needs("make")]}
GIT = {
    f"GIT_{who}_{what}": "t@example.com"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def page(name):
    return (PROJECT / "docs" / name).read_text()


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
    shutil.copytree(PROJECT / "examples", repo.path / "examples")
    shutil.copy(PROJECT / "tests/bwrap_env.py", repo.path)
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    repo.env |= {"PATH": programs, "HOME": str(repo.path.parent), "LC_COLLATE": "C", **GIT}
    for file, language, text in BLOCK.findall(path.read_text()):
        if file:
            write(repo.path, {file: text.replace('"docker"', '"bwrap_env:BwrapEnvironment"')})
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
    tables = page("codes.md") + page("trials.md").partition("## Failures")[2]
    listed = quoted(" ".join(re.findall(r"^\| (`[^|]*)", tables, re.MULTILINE)))
    assert listed == {*ERRORS, *WARNINGS}


def test_every_public_name_is_in_the_manual():
    assert {*harbor_publisher.__all__} <= quoted(page("gym.md"))
    assert {*DOIT_CONFIG, *(f.name for f in dataclasses.fields(Dataset))} <= quoted(
        page("rules.md")
    )
    assert {f.name for f in dataclasses.fields(Trials)} <= quoted(page("trials.md"))


def test_every_json_field_is_in_the_manual(repo):
    repo.add({"a": gym_task({"tests/.env": ""})})
    dataset = repo.ok("format=json").dataset
    [change], [warning] = dataset["changes"], dataset["diagnostics"]
    assert {*dataset, *change, *warning, *warning["places"][0]} <= quoted(page("ci.md"))
