"""Real Harbor trials, in the bubblewrap environment."""

import os
import signal
import sys
from pathlib import Path

import pytest

from repo import finish, next_line, wait_for
from support import FOLDER, PROJECT, gym_task, names, needs_bwrap, rig, rows, task, template, write
from trial_rig import ENVIRONMENT, faults, gate, played, pretend, pretend_twice, solved

pytestmark = [needs_bwrap, pytest.mark.exhaustive]

PASSES = {"tests/verifier.py": "verify = lambda: 1"}
WRONG = {"solution/solve.sh": "#!/bin/sh\necho my last words; echo 41 >answer.md"}


@pytest.fixture(params=["0.22", "newest"])
def either_harbor(request, repo):
    repo.python = sys.executable if request.param == "newest" else rig("harbor-0.22")


@pytest.mark.usefixtures("either_harbor")
def test_the_examples_pass(repo):
    gate(repo, more=f"shared=[Shared('{PROJECT}/examples/shared')]")
    result = repo.ok(f"source={PROJECT}/examples", "format=json")
    assert result.dataset["trials"] == {"played": 9, "passed": 9, "failed": 0, "not_played": {}}
    assert result.dataset["diagnostics"][0]["code"] == "unlisted-task"
    assert len(names(repo.out)) == 10


def test_a_failure_blocks_the_publish_and_mending_replays_only_that_task(repo):
    gate(repo)
    repo.add({"good": gym_task(), "wrong": gym_task(WRONG), "lax": gym_task(PASSES)})
    result = repo.fails()
    assert sorted(result.codes) == ["nop-passed", "oracle-failed"]
    assert "the oracle scored 0, below 1" in result.err
    assert "my last words" in result.err
    assert Path(result.err.split("job folder: ")[1].split()[0], "result.json").exists()
    assert "trials: 1 passed, 2 failed" in result.out
    assert len(played(repo)) == 6

    assert repo.fails("format=github").out.count("::error file=src/") == 2
    assert played(repo) == ["lax", "wrong"]
    assert names(repo.path / ".out.publish/trials") == ["failed"]
    assert names(repo.path / ".out.publish/trials/failed") == ["lax", "wrong"]

    (repo.src / "wrong/solution/solve.sh").write_text("#!/bin/sh\necho 42 >answer.md")
    assert repo.fails().codes == ["nop-passed"]
    assert played(repo) == ["lax", "wrong"]
    repo.add({"lax": gym_task({"instruction.md": "Mended."})})
    repo.ok()
    assert played(repo) == ["lax", "lax"]
    assert repo.is_current()
    assert not (repo.path / ".out.publish/trials").exists()

    (repo.src / "good/instruction.md").touch()
    spy = "import sys\nsys.addaudithook(lambda e, a: e == 'subprocess.Popen' and print(a))\n"
    repo.dodo(spy + (repo.path / "dodo.py").read_text())
    assert repo.ok().out == "src: 3 tasks up to date in out; trials: 3 passed earlier\n"


@pytest.mark.usefixtures("either_harbor")
def test_the_outcomes_are_told_apart(repo):
    gate(repo, more="silence=['no-environment']")  # Without this, nothing would be played.
    step = {
        "task.toml": '[[steps]]\nname = "s"\n',
        "steps/s/instruction.md": "Step.",
        "steps/s/tests/test.sh": "#!/bin/sh\necho step log",
        "solution/solve.sh": "#!/bin/sh\n",
    }
    repo.add(
        {
            "wrong": gym_task(WRONG),
            "lax": gym_task(PASSES),
            "raises": gym_task({"tests/verifier.py": "verify = lambda: 1/0"}),
            "step": task(step),
            "down": gym_task(),
            "skipped": gym_task({"environment/Dockerfile": None}),
            "../flaky-down": "",
        }
    )
    result = repo.fails("trial", "format=json")
    assert faults(result) == {
        "wrong": "oracle-failed",
        "lax": "nop-passed",
        "raises": "no-reward",
        "step": "no-reward",
        "down": "environment-failed",
        "skipped": "environment-failed",
    }
    for log in ("ZeroDivisionError", "step log", "no machine is free"):
        assert log in result.out


@pytest.mark.usefixtures("either_harbor")
def test_settings_reach_harbor(repo):
    verifier = "def verify(workspace):\n  n = (workspace / 'answer.md').exists()\n"
    verifier += "  return {'reward': 0, 'style': 0.25 + n / 4}"
    repo.add({"a": gym_task({"tests/verifier.py": verifier}), "../flaky-a": ""})
    settings = "reward=0.5, reward_key='style', environment_args={'label': '1'}"
    floor = "silence=['nop-scores']"
    gate(repo, f"{settings}, retries=1, concurrency=1", floor)
    repo.ok("trial")
    assert played(repo) == ["a1"] * 3
    assert not repo.out.exists()
    gate(repo, f"{settings}, concurrency=2", floor)
    repo.ok()
    assert played(repo) == []
    gate(repo, settings.replace("0.5", "0.25"))
    assert repo.fails().codes == ["nop-passed"]


def test_tasks_that_are_not_played_are_counted_and_the_sample_is_stable(repo):
    pretend(repo, "exclude=['slow-*'], sample=2", "silence=['no-solution']")
    ids = [f"42-{n}" for n in range(9)]
    repo.add({"slow-1": gym_task(WRONG), "unsolved": gym_task({"solution/answer.md": None})})
    repo.add({"t": template({"tasks.jsonl": rows(*ids)})})
    assert repo.ok("format=json").dataset["trials"] == {
        "played": 3,
        "passed": 2,
        "failed": 0,
        "not_played": {"excluded": 1, "no solution": 1, "outside the sample": 7},
    }
    chosen = set(played(repo))
    assert "unsolved" in chosen
    ids.remove(min(set(ids) - chosen))
    repo.add({"t/tasks.jsonl": rows(*reversed(ids))})
    repo.ok()
    assert played(repo) == []
    repo.ok("forget", "trial")
    repo.ok()
    assert set(played(repo)) == chosen


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_harbor_process(repo, number):
    gate(repo, "concurrency=2")
    repo.add({"a": gym_task(), "z": gym_task({"instruction.md": "Wait."}), "../hold": ""})
    process = repo.start(
        "passes=passes",
        start_new_session=True,
    )
    wait_for(lambda: (repo.path / "held").exists() and any(repo.path.glob("passes/*")))
    os.killpg(process.pid, number)
    assert finish(process).status == -number
    if number == signal.SIGKILL:
        wait_for(lambda: not repo.processes())
    assert repo.processes() == []
    assert not repo.out.exists()
    (repo.path / "hold").unlink()
    played(repo)
    pretend(repo)
    repo.ok()
    assert played(repo) == ["a", "z", "z"]


def test_a_sigterm_to_harbor_alone_blames_no_task(repo):
    gate(repo, "on='request'")
    stop = "os.kill(os.getpid(), 15)\n        await super()"
    write(repo.path, {"noting.py": ENVIRONMENT.replace("await super()", stop)})
    repo.add({"a": gym_task()})
    assert repo.fails("trial").codes == ["environment-failed"]
    repo.ok()


def test_a_task_that_changes_while_it_is_played_has_not_passed(repo):
    gate(repo)
    tamper = "(self.environment_dir / 'Dockerfile').write_text('FROM x')\n        await super()"
    write(repo.path, {"noting.py": ENVIRONMENT.replace("await super()", tamper)})
    repo.add({"a": gym_task()})
    assert repo.fails().codes == ["changed-while-read"]
    played(repo)
    pretend(repo)
    repo.ok()
    assert played(repo) == ["a", "a"]


def test_a_task_with_no_solution_is_played_by_nop(repo):
    gate(repo, more="silence=['no-solution']")
    repo.add({"a": task()})
    assert repo.fails().codes == ["nop-passed"]
    assert played(repo) == ["a"]


@pytest.mark.usefixtures("either_harbor")
def test_every_step_needs_a_graded_oracle(repo):
    def two_steps(first, second, solve):
        config = f'[[steps]]\nname = "a"\n{first}\n[[steps]]\nname = "b"\n{second}\n'
        test = "#!/bin/sh\ntest -f done; echo $((! $?)) >/logs/verifier/reward.txt\n"
        files = {"steps/a/instruction.md": "A.", "steps/b/instruction.md": "B."}
        solutions = {
            "solution/solve.sh": "#!/bin/sh\ntouch done",
            "steps/b/solution/solve.sh": solve,
        }
        return task({"task.toml": config, "tests/test.sh": test, **files, **solutions})

    gate(repo)
    stopped = two_steps("min_reward = 2", "", "#!/bin/sh\n")
    slow = two_steps("", "agent.timeout_sec = 1", "#!/bin/sh\nsleep 60")
    slow["steps/b/tests/test.sh"] = "#!/bin/sh\ntrue"
    repo.add(
        {"stopped": stopped, "slow": slow, "good": two_steps("min_reward = 1", "", "#!/bin/sh\n")}
    )
    result = repo.fails("format=json")
    assert faults(result) == {"stopped": "oracle-failed", "slow": "oracle-failed"}
    assert "graded in 1 of 2 steps" in result.out


@pytest.mark.usefixtures("either_harbor")
def test_a_task_that_cancels_harbors_job_is_named_and_the_others_are_played(repo):
    gate(repo)
    gpu = gym_task({"task.toml": "environment.gpus = 1"})
    unset = gym_task({"task.toml": "verifier.env.KEY = '${NOT_SET_ANYWHERE}'"})
    repo.add({"gpu": gpu, "unset": unset, "good": gym_task()})
    result = repo.fails("format=json")
    assert faults(result) == dict.fromkeys(["gpu", "unset"], "environment-failed")
    assert "GPU" in result.out and "NOT_SET_ANYWHERE" in result.out
    assert result.dataset["trials"] == {"played": 3, "passed": 1, "failed": 2, "not_played": {}}


def test_passes_hold_in_a_clone_with_another_umask(repo):
    pretend(repo)
    repo.add(solved("a") | solved("hollow", more={"tests/empty": FOLDER}))
    repo.ok()
    clone = repo.clone(umask=0o002)
    assert clone.ok("format=json").dataset["trials"]["passed"] == 2
    assert played(clone) == ["hollow", "hollow"]  # git keeps no empty folder.


@pytest.mark.parametrize("patient", [True, False])
def test_an_interrupt_waits_for_harbor_to_clean_up_and_a_second_kills_it(repo, patient):
    gate(repo)
    slow_stop = """
    async def stop(self, delete):
        open("stopping", "w").close()
        while os.path.exists("hold"):
            time.sleep(0.05)
        open("stopped", "w").close()
"""
    write(repo.path, {"noting.py": f"import time\n{ENVIRONMENT}{slow_stop}", "hold": ""})
    repo.add({"z": gym_task()})
    process = repo.start()
    wait_for((repo.path / "held").exists)
    assert "playing 2 trials" in next_line(process)
    process.terminate()
    assert "for Harbor to remove its sandboxes" in next_line(process)
    wait_for((repo.path / "stopping").exists)
    if patient:
        (repo.path / "hold").unlink()
    else:
        wait_for(lambda: process.terminate() or process.poll() is not None)
    result = finish(process)
    assert (repo.path / "stopped").exists() == patient
    assert ("may be left running" in result.err) == (not patient)
    wait_for(lambda: not repo.processes())


def test_a_task_of_two_datasets_is_played_once(repo):
    pretend_twice(repo)
    repo.add({"a": gym_task()})
    repo.ok()
    assert played(repo) == ["a", "a"]


def test_wrong_answers_must_fail_and_editing_one_replays_only_it(repo):
    gate(repo)
    lax = "verify = lambda workspace: (workspace / 'answer.md').exists()"
    wrong = {"wrong/x/answer.md": "[]", "wrong/y/solve.sh": "#!/bin/sh\necho 41 >answer.md"}
    repo.add(
        {"a": gym_task(wrong), "lax": gym_task({"tests/verifier.py": lax, "wrong/x/answer.md": ""})}
    )
    result = repo.fails()
    assert result.codes == ["wrong-passed"]
    assert "--> src/lax/wrong/x (task lax)" in result.err
    assert len(played(repo)) == 7
    repo.add({"a/wrong/x/answer.md": "42"})
    assert faults(repo.fails("trial", "only=a", "format=json")) == {"a": "wrong-passed"}
    assert played(repo) == ["0-a"]
    repo.add({"a/wrong/x/answer.md": "[]"})
    assert repo.ok("trial", "only=a").out == "src: no fault in 1 task; trials: 1 passed earlier\n"


def test_one_typo_in_a_shared_verifier_is_told_once_at_its_line(repo):
    gate(repo, "sample=1")
    repo.add(
        template({"tests/verifier.py": None, "verifier.py": "\ndef verify():\n    return typo"})
    )
    said = repo.fails("trial", "only=r1,r2").err
    assert "--> src/verifier.py:3 (task r1 and 1 more)" in said
    assert said.count("NameError") == 1
    assert ".ng/" not in said
    assert played(repo) == ["r1", "r2"]


def test_a_version_alone_replays_nothing(repo):
    pretend(repo)
    repo.add(
        {"a": gym_task({"task.toml": "task = { name = 'org/a' }"}), "b": gym_task(name="org/b")}
    )
    repo.ok()
    assert len(played(repo)) == 4
    pretend(repo, more="lock='harbor.lock'")
    repo.ok("release")
    repo.add({"b/task.toml": '[task]\nname = "org/b"\nversion = "5.0.0"\n'})
    assert repo.built("release") == ["b"]
    assert played(repo) == []


def test_job_folders_stay_out_of_a_source_that_holds_the_output(repo):
    pretend(repo)
    repo.add({"a": gym_task(WRONG)})
    assert f"job folder: {repo.path.parent}/cache/" in repo.fails("output=src/dist").err
    assert not any(repo.path.rglob("result.json"))


def test_a_stopped_docker_is_one_error_and_matters_only_to_trials(repo):
    docker = write(repo.path / "bin", {"docker": "#!/bin/sh\necho $@ >>asked; exit 1"}) / "docker"
    docker.chmod(0o755)
    repo.env |= {"PATH": f"{docker.parent}:/usr/bin:/bin", "HOME": str(repo.path.parent)}
    repo.add({"a": gym_task(), "b": gym_task()})
    repo.ok()
    assert not (repo.path / "asked").exists()
    result = repo.fails("trial")
    assert result.codes == ["trials-unavailable"]
    assert "Docker" in result.err
    assert result.out.splitlines()[1] == "  trials: 2 not played (not reached)"


def test_a_missing_harbor_is_one_error(repo):
    repo.declare("trials=Trials()", "import sys; sys.modules['harbor'] = None")
    repo.add({"a": gym_task(), "b": gym_task()})
    result = repo.fails()
    assert result.codes == ["trials-unavailable"]
    assert "pip install harbor" in result.err


@pytest.mark.usefixtures("either_harbor")
def test_repeats_are_one_job_and_their_verdicts_serve_another_machine(repo):
    gate(repo, "repeat=3")
    once = "id == 'coin' and not os.path.exists('tossed') and not open('tossed', 'w').close()"
    toss = f"""
    async def upload_dir(self, source_dir, target_dir):
        await super().upload_dir(source_dir, target_dir)
        id = self.environment_dir.parent.name
        if target_dir == "/solution" and {once}:
            await self.exec("echo >/solution/solve.sh")
"""
    write(repo.path, {"noting.py": ENVIRONMENT + toss})
    repo.add({"good": gym_task(), "coin": gym_task({"instruction.md": "Toss."})})
    result = repo.fails("trial", "passes=passes")
    assert sorted(result.codes) == ["flaky", "oracle-failed"]
    assert "passed 2 of 3" in result.err
    assert played(repo) == ["coin"] * 6 + ["good"] * 6
    other = repo.clone(state=False)
    assert "1 passed earlier" in other.ok("trial", "only=good", f"passes={repo.path}/passes").out


@pytest.mark.usefixtures("either_harbor")
def test_a_wrong_answer_proves_something_only_if_its_script_ran(repo):
    gate(repo)
    scripts = {
        "unrun": "#!/no/such/shell\necho 42 >answer.md\n",
        "slow": "#!/bin/sh\nsleep 60\n",
        "right": "#!/bin/sh\necho 42 >answer.md; exit 1\n",
        "refused": "#!/bin/sh\necho 41 >answer.md\n",
    }
    repo.add({id: gym_task({"wrong/x/solve.sh": script}) for id, script in scripts.items()})
    repo.add({"slow/task.toml": "agent.timeout_sec = 3"})
    result = repo.fails("trial", "format=json")
    unplayed = dict.fromkeys(["unrun", "slow"], "wrong-unplayed")
    assert faults(result) == unplayed | {"right": "wrong-passed"}
    assert "timed out" in result.out and "ended with status 12" in result.out


def test_the_help_fits_harbors_scaffold_and_a_build_that_times_out(repo):
    gate(repo)
    repo.run(repo.python, "-m", "harbor.cli.main", "task", "init", "org/new", "-p", "src")
    test = "#!/bin/sh\ntest -f /app/done; echo $((! $?)) >/logs/verifier/reward.txt\n"
    repo.add({"new": {"solution/solve.sh": "#!/bin/sh\ntouch /app/done", "tests/test.sh": test}})
    repo.add({"new/instruction.md": "Make /app/done.\n"})
    repo.add({"z": gym_task({"task.toml": "environment.build_timeout_sec = 0.1"}), "../hold": ""})
    # This environment builds no image, so the verifier's gets its tests here.
    bundle = """
        if self.environment_dir.name == "tests":
            await self.upload_dir(self.environment_dir, "/tests")
"""
    write(repo.path, {"noting.py": ENVIRONMENT + bundle})
    found = repo.fails("trial", "format=json").dataset["diagnostics"]
    helps = {one["code"]: one["help"] for one in found}
    assert "artifacts" in helps["oracle-failed"]
    assert "build_timeout_sec" in helps["environment-failed"]
    assert "retries" not in helps["environment-failed"]


def test_harbor_plays_the_preview_of_a_task_that_takes_a_layer(repo):
    gate(repo, more="shared=[Shared('shared')]")
    write(repo.path, {"shared/environment/Dockerfile": "FROM scratch\n"})
    repo.add({"a": gym_task({"environment/Dockerfile": None})})
    folder = repo.ok("preview", "only=a").out.strip()
    command = "run", "-p", folder, "-a", "oracle", "-e", "bwrap_env:BwrapEnvironment"
    repo.run(repo.python, "-m", "harbor.cli.main", *command)
    [reward] = repo.path.glob("jobs/*/a__*/verifier/reward.*")
    assert "1" in reward.read_text()


def test_the_example_is_pasted_into_the_files_that_the_agent_lacks(repo):
    gate(repo)
    instruction = "Write `out/answer.txt`:\n\n```\n{}\n```\n"
    test = "#!/bin/sh\ntest -e out || echo 0 >/logs/verifier/reward.txt\n"
    test += "grep -qx '$42' out/answer.txt && echo 1 >/logs/verifier/reward.txt\n"
    for id, block in {"leaky": "$42", "crashes": "7"}.items():
        repo.add({id: task({"instruction.md": instruction.format(block), "tests/test.sh": test})})
    report = repo.fails("trial", "format=json").dataset
    [found] = report["diagnostics"]
    assert (found["code"], [place["task"] for place in found["places"]]) == (
        "example-passes",
        ["leaky"],
    )


def test_a_value_that_harbor_blanks_spoils_no_sound_task_and_is_named_if_it_must(repo):
    gate(repo)
    repo.add(solved("a", "b", "c", more={"task.toml": "verifier.env.AUTH_RETRIES = '2'"}))
    repo.add(solved("d", more={"task.toml": "verifier.env.KEYWORD_THRESHOLD = '1.0'"}))
    result = repo.fails("trial", "format=json")
    assert faults(result) == {"d": "environment-failed"}
    assert "blanked the value of a [verifier.env] variable" in result.out


def test_a_task_that_cannot_start_is_named_where_the_environment_needs_an_option(repo):
    gate(repo, "environment_args={'label': ''}")
    preflight = """
    @classmethod
    def preflight(cls, kwargs=None):
        assert "label" in (kwargs or {})
"""
    write(repo.path, {"noting.py": ENVIRONMENT + preflight})
    repo.add({"gpu": gym_task({"task.toml": "environment.gpus = 1"}), "good": gym_task()})
    result = repo.fails("trial", "format=json")
    assert faults(result) == {"gpu": "environment-failed"}
    assert result.dataset["trials"]["passed"] == 1


def test_harbor_gets_an_allowed_variable_and_none_from_a_dot_env(repo):
    gate(repo, "env=['MINE']")
    spy = """
    async def stop(self, delete):
        with open("modules", "a") as file:
            print(*__import__("sys").modules, file=file)
        await super().stop(delete)
"""
    write(repo.path, {".env.local": "MINE=42\n", "noting.py": ENVIRONMENT + spy})
    solve = {
        "solution/solve.sh": "#!/bin/sh\necho $X >answer.md",
        "task.toml": "solution.env.X = '${MINE}'",
    }
    repo.add({"a": gym_task(solve)})
    repo.ok("trial")
    # Each of these would load the nearest .env above it, whose variables we do not check.
    loading = {"litellm", "harbor.registry.client.harbor.config"}
    assert loading.isdisjoint((repo.path / "modules").read_text().split())
