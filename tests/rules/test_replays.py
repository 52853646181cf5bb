"""Which trials are played again, and what is said and kept of them. No Harbor is started."""

import shutil

import pytest

from repo import finish, without_counts
from support import names, rows, template, write
from trial_rig import fate, played, pretend, pretend_twice, solved

CONFIG = '[task]\nname = "org/a"\ndescription = "Old."\n[metadata]\nlevel = 1\n'
WRONG = {"solution/answer.md": "41"}


def why(repo, *args):
    return repo.doit("info", "trial:src", *args).out


def test_an_edit_replays_only_the_trials_that_can_see_it(repo):
    pretend(repo)
    repo.add(solved("a", more={"task.toml": CONFIG, "wrong/x/answer.md": "1"}) | solved("b"))
    assert "no pass is on record" in why(repo)
    assert "  played a, b\n" in repo.ok().out
    played(repo)
    unseen = "# Why.\n" + CONFIG.replace("Old", "New").replace("1", "2")
    for edit, trials, reason in [
        ({"README.md": "New.", "task.toml": unseen}, [], "up-to-date"),
        ({"solution/answer.md": "42 "}, ["a"], "oracle: the solution changed"),
        ({"wrong/x/answer.md": "2"}, ["0-a"], "wrong/x: it is new, or changed"),
        ({"instruction.md": "New."}, ["0-a", "a", "a"], "oracle, nop, wrong/x: the settings"),
    ]:
        repo.add({"a": edit})
        assert reason in why(repo)
        assert ("  played a\n" in repo.ok().out) == bool(trials)
        assert played(repo) == trials
        assert repo.is_current()


def test_info_does_not_blame_an_edit_for_a_trial_that_was_not_reached(repo):
    pretend(repo)
    repo.add(solved("a"))
    fate(repo, "a", "RuntimeError")
    repo.fails()
    assert "oracle: it failed last time; nop: it was not reached" in why(repo)


def test_earlier_passes_count_towards_repeat_and_all_must_agree(repo):
    pretend(repo, "repeat=3")
    repo.add(solved("a"))
    repo.ok("trial", "repeat=1")
    assert "it has 1 of 3 passes" in why(repo)
    played(repo)
    fate(repo, "a", "1 0")
    result = repo.fails()
    assert "failed 1 of 3 trials, passed 2 of 3" in result.err
    assert played(repo) == ["a"] * 4
    assert repo.fails().codes == ["flaky"]
    assert played(repo) == ["a"] * 3
    assert len((repo.path / "started").read_text().splitlines()) == 5


@pytest.fixture
def flaky(repo):
    pretend(repo)
    repo.add(solved("a", "b"))
    fate(repo, "a", "0")
    assert repo.fails().codes == ["oracle-failed"]
    result = repo.fails()
    assert result.codes == ["flaky"]
    assert "trials: 1 passed earlier, 1 failed" in result.out
    assert "the oracle trial has passed 1 time and failed 1 time" in result.err
    return repo


def test_flaky_is_said_by_every_run_until_what_the_trial_sees_changes(flaky):
    flaky.add({"a/README.md": "New."})
    assert flaky.fails().codes == flaky.fails("trial").codes == ["flaky"]
    assert flaky.ok("trial", "only=b").codes == []
    pretend(flaky, more="silence={'flaky': ['a']}")
    assert flaky.ok("strict=1").codes == []
    for settings in ("on='request'", "exclude=['a']"):
        pretend(flaky, settings)
        assert flaky.fails().codes == ["flaky"]
    flaky.declare()
    assert flaky.fails("trial", "environment=noting:Noting").codes == ["flaky"]
    pretend(flaky)
    flaky.add({"a/solution/answer.md": "42 "})
    assert flaky.ok().codes == []


def test_only_five_forced_passes_clear_flaky_and_then_for_good(flaky):
    assert flaky.fails("trial", "repeat=9").codes == ["flaky"]
    assert flaky.fails("-a", "trial", "only=a", "repeat=4").codes == ["flaky"]
    assert flaky.ok("-a", "trial", "only=a", "repeat=5", "strict=1").codes == []
    assert flaky.ok().codes == []


@pytest.mark.parametrize("what", ["--all", "trial"])
def test_forgetting_clears_flaky(flaky, what):
    flaky.ok("forget", what)
    assert flaky.ok().codes == []


def test_a_flaky_row_outside_the_sample_is_not_published_in_silence(repo):
    pretend(repo, "sample=1")
    repo.add({"t": template({"tasks.jsonl": rows("42a", "42b")})})
    repo.ok()
    [outside] = {"42a", "42b"} - set(played(repo))
    fate(repo, outside, "0")
    repo.fails("trial", f"only={outside}")
    repo.fails("trial", f"only={outside}")
    assert repo.fails().codes == ["flaky"]


def test_a_failure_of_the_environment_makes_no_task_flaky(repo):
    pretend(repo)
    repo.add(solved("a"))
    fate(repo, "a", "RuntimeError")
    assert repo.fails().codes == ["environment-failed"]
    assert repo.ok().codes == []


def test_a_failure_of_a_folder_that_was_tampered_with_makes_no_task_flaky(repo):
    tamper = """
def tampering(job, *args):
    (min(job._links.iterdir()) / "solution/solve.sh").write_text("")
    return launch(job, *args)
Job._launch = tampering
"""
    pretend(repo, code=tamper)
    repo.add(solved("a"))
    repo.fails()
    pretend(repo)
    assert repo.ok().codes == []


def test_what_failed_for_one_dataset_is_not_published_by_another_in_the_same_run(repo):
    pretend_twice(repo)
    repo.add(solved("a"))
    fate(repo, "a", "0")
    repo.fails()
    assert not (repo.path / "x").exists()
    assert not (repo.path / "y").exists()


@pytest.mark.parametrize("on", ["release", "request"])
def test_what_the_trials_gate(repo, on):
    pretend(repo, f"on={on!r}", "lock='harbor.lock'")
    repo.add(solved("a", more=WRONG | {"task.toml": CONFIG}))
    assert f"trials were not played (on={on!r})" in repo.ok().out
    assert played(repo) == []
    result = repo.fails("publish", "repeat=3")
    assert "this run plays no trial" in result.err
    repo.add({"a/README.md": "New."})
    if on == "release":
        assert repo.fails("release").codes == ["oracle-failed"]
        assert not (repo.path / "harbor.lock").exists()
        repo.add({"a/solution/answer.md": "42"})
    assert ("trials were not played" in repo.ok("release").out) == (on == "request")
    assert bool(played(repo)) == (on == "release")
    assert (repo.path / "harbor.lock").exists()


def test_another_environment_has_its_own_passes_and_not_the_declared_arguments(repo):
    pretend(repo, "environment_args={'size': 1}")
    repo.add(solved("a"))
    jobs = repo.path / "started"
    repo.ok("trial", "environment=other:One")
    assert "--env other:One " in jobs.read_text()
    assert "size" not in jobs.read_text()
    played(repo)
    repo.ok("environment=noting:Noting")
    assert "size=1" in jobs.read_text()
    assert played(repo) == ["a", "a"]
    repo.ok()
    repo.ok("environment=other:One")
    assert played(repo) == []


@pytest.mark.parametrize("retries", [0, 1])
def test_a_log_gets_each_failure_as_it_comes_and_a_count(repo, retries):
    often = "import doit_harbor.report.progress as progress\nprogress._LINE_INTERVAL = 0"
    pretend(repo, f"retries={retries}", code=often)
    repo.add(solved("a", more=WRONG) | solved("b", "c", "d"))
    fate(repo, "b", "RewardFileNotFoundError")
    fate(repo, "d", "kill")
    with open(repo.path / "stderr", "w") as log:
        finish(repo.start(stderr=log))
    err = (repo.path / "stderr").read_text()
    assert [line for line in err.splitlines() if "building" not in line] == [
        "src: playing 8 trials of 4 tasks",
        "src: a failed: the oracle scored 0, below 1",
        "src: playing oracle: 1 of 4 (1 failed)",
        "src: b failed: the verifier gave no reward to the oracle: it wrote no reward file",
        "src: playing oracle: 2 of 4 (2 failed)",
        "src: playing oracle: 3 of 4 (2 failed)",
    ]
    assert [line.split(": ")[1] for line in without_counts(err).splitlines()] == [
        "playing 8 trials of 4 tasks",
        "a failed",
        "b failed",
    ]


def test_a_tasks_last_failure_is_kept_until_it_passes_or_is_gone(repo):
    pretend(repo)
    repo.add(solved("a", "b", more=WRONG) | {"t": template()})
    failed = repo.path / ".out.publish/trials/failed"
    assert f"job folder: {failed}/a/a__" in repo.fails().err
    write(failed, {"a/seen": "", "b/seen": ""})
    repo.fails("trial", "only=a")
    assert [path.parent.name for path in failed.glob("*/seen")] == ["b"]
    assert names(failed.parent) == ["failed"]

    repo.fails("trial", "source=src/a")
    repo.add({"t/tasks.jsonl": rows("r1") + "{broken\n", "a/solution/answer.md": "42"})
    repo.ok("trial", "only=a")
    assert names(failed) == ["b", "r1", "r2"]

    shutil.rmtree(repo.src / "t")
    repo.ok("trial", "only=a")
    assert names(failed) == ["b"]
