"""After any sequence of changes, a command gives the bytes and the verdicts of a clean one.

It also rebuilds only what it must. A failure shows its steps, as a script for `Builds.play`.
"""

import pytest

from staleness_model import Builds


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(10))
def test_an_incremental_build_equals_a_clean_one(tmp_path, seed):
    Builds(tmp_path).walk(seed, length=10)


@pytest.mark.exhaustive
def test_so_it_does_for_drafts_and_reverted_releases(tmp_path):
    builds, release = Builds(tmp_path), ("release", "here")
    edit = "edit_file", "src/a/instruction.md", "append"
    builds.play([release, edit, "publish", edit, release, "publish"])
    builds.play([("check_out_lock", 0, True), "publish", edit, "check", release])
    assert [one["code"] for one in builds.last.report["diagnostics"]].count("reused-version") == 2
    builds.play(["publish", ("check_out_lock", 1, False), release, "publish"])
    assert ("org/a", "3.0.0") in builds.released


@pytest.mark.exhaustive
def test_so_it_does_with_an_adapter_that_is_stopped_or_runs_twice_at_once(tmp_path):
    builds = Builds(tmp_path)
    builds.play([("set_adapter", "m1 m2"), "publish", ("stop_adapter", "SIGINT"), "publish"])
    builds.play([("set_adapter", "m2 m3"), ("run_beside_adapter", "publish")])
    assert builds.last.report["built"] == ["m3"]


@pytest.mark.long
@pytest.mark.parametrize("half", [0, 1])
def test_so_it_does_in_many_longer_walks(tmp_path, half):
    for seed in range(100 + half, 140, 2):
        Builds(tmp_path).walk(seed, length=25)
