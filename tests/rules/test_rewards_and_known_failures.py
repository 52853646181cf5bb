"""The instruction's example, the rewards, and what a known failure stops. No Harbor is started."""

import pytest

from support import VERIFIER, files, gym_task, template, write
from trial_rig import fate, gate, played, pretend, solved


def showing(block, more=()):
    instruction = f"Write `answer.md`, as in:\n\n```text\n{block}\n```\n"
    return gym_task({"instruction.md": instruction, **dict(more)})


def starts(repo):
    return len((repo.path / "started").read_text().splitlines())


def test_an_example_that_passes_is_refused_on_every_run_and_is_not_published(repo):
    pretend(repo)
    repo.add({"leaky": showing("42"), "sound": showing("7")})
    for trials in (6, 0):
        result = repo.fails()
        assert result.codes == ["example-passes"]
        assert "--> src/leaky/instruction.md:3 (task leaky)" in result.err
        assert len(played(repo)) == trials
    pretend(repo, "on='request'")
    assert repo.fails().codes == ["example-passes"]
    pretend(repo, more="silence={'example-passes': ['leaky']}")
    repo.ok()
    assert not any("example" in path for path in files(repo.out))


def test_the_example_adds_no_start_of_harbor_beside_wrong_answers(repo):
    pretend(repo)
    repo.add(solved("a", more={"wrong/x/answer.md": "1"}))
    repo.ok()
    assert starts(repo) == 3
    repo.add({"a": showing("7"), "b": showing("8")})
    repo.ok()
    assert starts(repo) == 6
    assert len(played(repo)) == 3 + 7


def test_a_silenced_example_is_not_played_and_later_it_alone_is(repo):
    pretend(repo, more="silence={'example-passes': ['a']}")
    repo.add({"a": showing("42"), "b": showing("42 ")})
    assert "(task b)" in repo.fails().err
    assert played(repo) == ["0-b", "a", "a", "b", "b"]
    pretend(repo)
    assert "(task a)" in repo.fails().err
    assert played(repo) == ["0-a"]
    repo.add({"a/solution/answer.md": "42 "})
    repo.fails()
    assert played(repo) == ["a"]


def test_the_example_needs_no_solution_and_goes_through_shards(repo):
    pretend(repo, more="silence=['no-solution']")
    repo.add({"a": showing("42", {"solution/answer.md": None})})
    repo.clone(state=False).fails("trial", "shard=1/1", f"passes={repo.path}/passes")
    assert repo.fails("passes=passes").codes == ["example-passes"]
    assert played(repo) == []


@pytest.mark.parametrize(
    ("error", "codes"), [("RewardFileNotFoundError", []), ("RuntimeError", ["environment-failed"])]
)
def test_a_grader_may_crash_on_the_example_but_the_environment_must_start(repo, error, codes):
    pretend(repo)
    repo.add({"a": showing("7")})
    fate(repo, "0-a", error)
    assert repo.doit().codes == codes


def test_a_grade_plays_the_example_too(repo):
    number = "int((workspace / 'answer.md').read_text()) == 42"
    verifier = f"verify = lambda workspace: (workspace / 'answer.md').exists() and {number}"
    crashing = {"tests/verifier.py": verifier}
    fenced = "\n\nWrite `answer.md`:\n{{ more }}\n```\n{{ answer }}\n```\n"
    lines = '{"task_id": "r", "answer": "9", "more": "\\n\\n"}\n'
    repo.add({"leaky": showing("42"), "sound": showing("7"), "crashes": showing("x", crashing)})
    repo.add({"t": template({"instruction.template.md": fenced, "tasks.jsonl": lines})})
    for graded in (4, 0):
        report = repo.fails("grade", "format=json").dataset
        [found] = report["diagnostics"]
        places = [(place["path"], place["line"]) for place in found["places"]]
        assert places == [("src/leaky/instruction.md", 3), ("src/t/instruction.template.md", 5)]
        assert (report["grades"]["graded"], report["grades"]["passed"]) == (graded, 2)
        examples = {id: rewards["example"] for id, rewards in report["grade_rewards"].items()}
        assert examples == {"leaky": 1, "sound": 0, "crashes": None, "r": 1}


def test_an_output_file_may_be_named_by_the_tasks_fields(repo):
    verifier = "verify = lambda workspace, task_data: (workspace / task_data['to']).exists()"
    more = {"tests/verifier.py": verifier, "task_data.json": '{"to": "answer.md"}'}
    repo.add({"a": showing("7", more)})
    assert repo.fails("grade").codes == ["example-passes"]


def test_the_example_is_not_blamed_where_doing_nothing_passes(repo):
    pretend(repo)
    repo.add({"a": showing("42")})
    write(repo.path, {"nop-a": "1"})
    assert repo.fails().codes == ["nop-passed"]


@pytest.mark.exhaustive
def test_an_example_that_crashes_a_later_step_has_not_passed(repo):
    gate(repo)
    reward = "test -e /app/%s; echo $((1 - $?)) >/logs/verifier/reward.txt\n"
    crash = "test -e /app/out.txt -a ! -e /app/z && exit 1\n"
    task = {
        "task.toml": "[[steps]]\nname = 'a'\n[[steps]]\nname = 'b'\n",
        "environment/Dockerfile": "FROM scratch\n",
        "steps/a/instruction.md": "Write /app/out.txt:\n```\n1\n```\n",
        "steps/a/tests/test.sh": "#!/bin/sh\n" + reward % "out.txt",
        "steps/b/instruction.md": "Go on.",
        "steps/b/tests/test.sh": "#!/bin/sh\n" + crash + reward % "z",
        "solution/solve.sh": "#!/bin/sh\ntouch /app/out.txt /app/z\n",
    }
    repo.add({"a": task})
    report = repo.ok("trial", "format=json").dataset
    assert report["trial_rewards"] == {"a": {"oracle": 1, "nop": 0, "example": None}}


def test_a_reward_for_doing_nothing_is_an_error_that_can_be_silenced_without_a_replay(repo):
    pretend(repo)
    repo.add(solved("a", "b"))
    write(repo.path, {"nop-a": "0.99"})
    for _ in range(2):
        result = repo.fails()
        assert result.codes == ["nop-scores"]
        assert "doing nothing scored 0.99" in result.err and "1 failed" in result.out
    pretend(repo, "on='request'")
    assert repo.fails().codes == ["nop-scores"]
    pretend(repo, more="silence={'nop-scores': ['a']}")
    assert "a (nop 0.99)" in repo.ok().out
    assert len(played(repo)) == 4


def test_a_grade_refuses_a_reward_for_doing_nothing(repo):
    repo.add({"a": gym_task({"tests/verifier.py": f"{VERIFIER.rstrip()} or 0.5"})})
    assert repo.fails("grade").codes == ["nop-scores"]


def test_the_reports_give_the_rewards(repo):
    pretend(repo)
    repo.add({"a": showing("7", {"wrong/x/answer.md": "1"}), **solved("b")})
    fate(repo, "0-a", "0.25")
    fate(repo, "1-a", "0.5")
    fate(repo, "b", "0.75 0.75")
    assert "  earned more than 0: a (example 0.25, wrong/x 0.5)\n" in repo.fails().out
    assert repo.fails("format=json").dataset["trial_rewards"] == {
        "a": {"oracle": 1, "nop": 0, "example": 0.25, "wrong/x": 0.5},
        "b": {"oracle": 0.75, "nop": 0},
    }


@pytest.fixture
def failed(repo):
    pretend(repo, "on='request'", "lock='harbor.lock'")
    repo.add({"a": gym_task({"solution/answer.md": "41"}, "org/a")})
    repo.fails("trial")
    return repo


def test_what_failed_is_not_published_until_it_changes_or_is_silenced(failed):
    failed.add({"a/README.md": "No trial sees this."})
    for command in ("publish", "release"):
        result = failed.fails(command)
        assert result.codes == ["trial-failed"]
        assert "since its oracle trial failed, with the reward 0" in result.err
    pretend(failed, "exclude=['a']")
    assert failed.fails().codes == ["trial-failed"]
    pretend(failed, "on='request'", "silence={'trial-failed': ['a']}")
    failed.ok()
    pretend(failed, "on='request'")
    failed.add({"a/solution/answer.md": "42"})
    failed.ok()


def test_an_upgrade_of_harbor_excuses_no_failure(failed):
    def upgrade(version):
        patch = f"""
from doit_harbor.commands import history
real = history.trial_proof
history.trial_proof = lambda one, two, harbor, *rest: real(one, two, {version!r}, *rest)
"""
        pretend(failed, "on='request'", code=patch)

    upgrade("98")
    assert failed.fails().codes == ["trial-failed"]
    fate(failed, "a", "1")
    failed.ok("trial")
    upgrade("99")
    failed.ok()


def test_forgetting_trials_drops_a_failure_that_is_all_there_is(repo):
    pretend(repo, "on='request'")
    repo.add(solved("a"))
    fate(repo, "a", "RewardFileNotFoundError")
    repo.fails("trial")
    assert repo.fails().codes == ["trial-failed"]
    repo.ok("forget", "trial")
    repo.ok()


@pytest.mark.parametrize(
    ("trials", "codes"),
    [
        ("other:0", ["trial-failed"]),
        ("other:RuntimeError", []),
        ("other:0 own:RuntimeError", ["trial-failed"]),
        ("other:0 third:1", ["trial-failed"]),
        ("other:0 other:1", []),
        ("other:0 own:1", []),
        ("own:1 other:0", []),
        ("own:0 other:1", ["trial-failed"]),
    ],
)
def test_a_failure_in_another_environment_counts_until_a_pass_there_or_here(repo, trials, codes):
    pretend(repo, "on='request'")
    repo.add(solved("a"))
    for name, _, reward in (trial.partition(":") for trial in trials.split()):
        fate(repo, "a", reward)
        repo.doit("trial", *([] if name == "own" else [f"environment={name}:One"]))
    assert repo.doit().codes == codes


def test_a_reward_for_nothing_in_another_environment_travels_in_a_passes_file(repo):
    pretend(repo, "on='request'")
    repo.add(solved("a") | {"../nop-a": "0.5"})
    repo.fails("trial", "environment=other:One", "passes=passes")
    (repo.path / ".doit.db.harbor").unlink()
    assert "doing nothing scored 0.5 in other:One" in repo.fails("passes=passes").err


@pytest.mark.parametrize(
    ("name", "rewards", "codes"),
    [
        ("JUDGE_API_KEY", "0 0 1", []),
        ("JUDGE_API_KEY", "1 0 1", ["flaky"]),
        ("L", "0 1", ["flaky"]),
    ],
)
def test_a_task_with_a_secret_is_not_flaky_before_its_first_pass(repo, name, rewards, codes):
    pretend(repo, f"on='request', env=[{name!r}]")
    repo.add(solved("a", more={"task.toml": f'verifier.env.{name} = "${{{name}}}"'}))
    for reward in rewards.split():
        fate(repo, "a", reward)
        repo.doit("-a", "trial", "passes=passes", env={name: "the-secret"})
    assert repo.doit().codes == codes
    stored = "".join(file.read_text() for file in repo.path.glob("passes/*"))
    assert (name in stored) == (name == "L")
