"""Known harm stops a build, unless dodo.py allows it."""

import re

import pytest

from support import names, task, write

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
PICTURE = "environment/media/cat.png"


@pytest.mark.parametrize(
    "silence",
    [["lfs-pointer"], {"lfs-pointer": ["lfs-*"]}, {"lfs-pointer": ["*/environment/media/*"]}],
    ids=["code", "id", "path"],
)
def test_a_denied_problem_stops_every_run_until_it_is_silenced(repo, silence):
    repo.add({"lfs-a": task({PICTURE: POINTER}), "b": task()})
    for _ in ("built", "up to date"):
        assert "error[lfs-pointer]" in repo.fails().err
    repo.declare(f"silence={silence!r}")
    assert repo.ok().codes == []
    assert names(repo.out) == ["b", "lfs-a"]


def test_a_pattern_silences_only_what_it_matches(repo):
    repo.add({"lfs-a": task({PICTURE: POINTER}), "b": task({PICTURE: POINTER})})
    repo.declare("silence={'lfs-pointer': ['lfs-*', 'b/tests/*'], 'crlf-script': ['b']}")
    [found] = repo.fails("format=json").dataset["diagnostics"]
    assert [place["task"] for place in found["places"]] == ["b"]


@pytest.mark.parametrize("ids", [["a[1]"], [f"t{n}" for n in range(11)]], ids=["one", "many"])
def test_the_help_has_a_line_that_silences_it(repo, ids):
    write(repo.path / "shared", {PICTURE: POINTER})
    repo.add({id: task() for id in ids})
    repo.declare("shared=Shared('shared')")
    [line] = re.findall("silence=.*", repo.fails().err)
    assert PICTURE in line
    repo.declare(f"shared=Shared('shared'), {line}")
    repo.ok()
