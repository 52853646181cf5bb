"""A release is proven, has only what git has, and says what is true."""

import shutil

import pytest

from doit_harbor.report import notes
from harbor_publisher.model.changes import Diff, Difference
from repo import before_commit
from support import LOCK, MANIFEST, VERIFIER, files, gym_task, rows, task, template, write
from trial_rig import PRETENCE, fate, played, pretend, solved

PLAYING = "lock='harbor.lock', org='org'"


def test_a_release_plays_in_docker_by_default_and_a_publish_does_not(repo):
    repo.declare(PLAYING, PRETENCE)
    repo.add(solved("a", "b"))
    repo.ok()
    result = repo.fails("release")
    assert result.codes == ["trials-unavailable"]
    assert 'Trials(on="request")' in result.err
    repo.add(solved("c", more={"task.toml": '[verifier.env]\nKEY = "${KEY}"\n'}))
    result = repo.fails("release", env={"KEY": "secret"})
    assert "host-variable" in result.codes
    assert 'give a new Trials(...) on="release"' in result.out
    shutil.rmtree(repo.src / "c")
    docker = write(repo.path / "bin", {"docker": "#!/bin/sh"}) / "docker"
    docker.chmod(0o755)
    assert played(repo) == []
    result = repo.ok("release", env={"PATH": f"{docker.parent}:{repo.env['PATH']}"})
    assert result.err == "src: playing 4 trials of 2 tasks\n"
    assert "  2 tasks passed trials, 0 not played\n" in result.out
    assert "--env docker" in (repo.path / "started").read_text()


def test_every_unmet_demand_is_told_before_any_trial_and_each_can_be_allowed(repo):
    copying = {"environment/Dockerfile": "FROM scratch\nCOPY in /\n"}
    repo.add({id: task(copying | {"environment/in": id}, f"org/{id}") for id in "ab"})
    pins = '[[tasks]]\nname = "org/gone"\ndigest = "sha256:' + "0" * 64 + '"\n'
    repo.add(solved("nameless") | {"dataset.toml": MANIFEST + pins})
    repo.git("init")
    repo.git("add", "src")
    repo.add({"a/environment/secrets.env": ""})
    pretend(repo, "on='release'", "lock='harbor.lock'")
    codes = ["mixed-up-file", "no-solution", "orphan-pin", "unlisted-task", "untracked-file"]
    codes.append("unversioned-task")
    for command in ("release", "trial release", "publish release"):
        found = repo.fails(*command.split(), "format=json").dataset["diagnostics"]
        assert sorted(one["code"] for one in found if one["severity"] == "error") == codes
        assert [one["code"] for one in found if one["severity"] != "error"] == ["unnamed-task"]
        assert all("silence=" in one["help"] for one in found if one["severity"] == "error")
    assert played(repo) == []
    assert not [path for path in files(repo.path / ".out.publish") if "secrets" in path]
    pretend(repo, "on='release'", f"lock='harbor.lock', silence={codes}")
    said = repo.ok("release").out
    assert played(repo) == ["a", "b", "nameless", "nameless"]
    assert "1 task passed trials, 2 not played" in said
    assert "Harbor reruns every task that has no name, changed or not: 1 here" in said


@pytest.mark.parametrize("stored_by", ["0.4", "today"])
def test_a_new_name_excuses_no_failure(repo, stored_by):
    old = "from harbor_publisher.proof.findings import *; Findings._keys_by_content = lambda _: {}"
    pretend(repo, "on='request'", "lock='harbor.lock'")
    repo.add(solved("a", more={"solution/answer.md": "41"}))
    repo.fails("trial")
    pretend(repo, "on='request'", PLAYING, old if stored_by == "0.4" else "")
    assert repo.fails("release").codes == ["trial-failed"]


def test_nothing_earned_beside_an_oracle_that_may_have_had_a_wrong_secret_is_no_pass(repo):
    pretend(repo, "on='release', env=['API_KEY']", PLAYING)
    repo.add(solved("a", more={"task.toml": 'verifier.env.API_KEY = "${API_KEY}"'}))
    fate(repo, "a", "0")
    repo.fails("release")
    write(repo.path, {"nop-a": "1"})
    assert repo.fails("release").codes == ["nop-passed"]


def test_a_finding_on_record_stops_a_release_before_other_trials(repo):
    pretend(repo, "on='release'", PLAYING)
    repo.add(solved("a") | {"../nop-a": "0.5"})
    repo.fails("trial")
    played(repo)
    repo.add(solved("b"))
    assert (repo.fails("release").codes, played(repo)) == (["nop-scores"], [])
    pretend(repo, "on='release'", f"{PLAYING}, silence=['nop-scores']")
    assert "allowed to be flaky, or to pay for no work: a\n" in repo.ok("release").out


@pytest.mark.parametrize("solution", [{}, {"solution/solution.sh": "echo 42"}])
def test_a_publish_that_waits_for_trials_needs_a_solution(repo, solution):
    pretend(repo)
    repo.add({"a": task(solution)})
    assert "no-solution" in repo.fails().codes
    assert played(repo) == []
    repo.ok("trial")
    pretend(repo, "exclude=['a']")
    repo.ok()


def test_the_cost_is_told_before_the_trials(repo):
    pretend(repo, more="lock='harbor.lock'")
    many = {"tasks.jsonl": rows(*(f"r{n}" for n in range(101))), "task.toml": ""}
    repo.add({"t": template(many)})
    stop = "from harbor_publisher.proof.trials import Trials; Trials.play = lambda _: exit(1)"
    said = repo.fails("trial", before=stop).err.splitlines()
    assert said[0] == "src: playing 202 trials of 101 tasks"
    assert "Trials(sample=20, " in said[1]
    assert "a new name replays a task" in said[2] and "org=" in said[2]


UNTRACKED = {
    "src/a/environment/secrets.env": "",
    "src/t/tests/more.template.txt": "{{ answer }}",
    "src/t/rows/r1/tests/x": "",
    "src/t/tasks.jsonl": None,
    "src/g/task_data.json": "{}",
    "src/verifier.py": None,
    "src/dataset.toml": None,
    "layer/task.toml": "agent.timeout_sec = 1",
    "tool": None,
}


@pytest.fixture
def tracked(repo):
    repo.declare(f"{LOCK}, shared=[Shared('layer'), Shared('tool', into='environment/tool')]")
    shim = gym_task({"tests/verifier.py": None}, "org/g")
    repo.add({"a": task(name="org/a"), "t": template(), "g": shim})
    repo.add({"verifier.py": VERIFIER, "dataset.toml": MANIFEST})
    write(repo.path, {"layer/README.md": "", "tool": "", ".gitignore": "*.pem"})
    repo.git("init")
    repo.git("add", ".")
    return repo


@pytest.mark.parametrize("ignored", ["", "*.jsonl\ndataset.toml\ntask_data.json\n/layer/*.toml"])
def test_a_release_refuses_each_untracked_file_that_it_would_publish_or_render(tracked, ignored):
    write(tracked.path, {".gitignore": ignored})
    write(tracked.path, UNTRACKED)
    tracked.git("rm", "--cached", *(path for path, text in UNTRACKED.items() if text is None))
    tracked.add({"a/notes.txt": "", "a/wrong/x/answer.md": "", "t/README.md": "", "more.py": ""})
    tracked.ok()
    [found] = tracked.fails("release", "format=json").dataset["diagnostics"]
    assert {place["path"] for place in found["places"]} == UNTRACKED.keys()
    tracked.git("add", "-f", *UNTRACKED)
    tracked.ok("release")


def test_edits_allowed_private_files_and_generated_files_are_released(tracked):
    tracked.add({"a/instruction.md": "Edited.", "a/tests/k.pem": "", "a/tests/.env": ""})
    tracked.add({"made/m": task(name="org/m")})
    tracked.declare(
        f"{LOCK}, silence={{'private-file': ['*.pem', '*/.env']}}, after=['make']",
        "def task_make(): yield {'name': 'm', 'actions': ['true'], 'targets': ['src/made']}",
    )
    tracked.ok("release")


def test_a_manifest_must_drop_a_released_task_of_any_org(repo):
    repo.declare(LOCK)
    repo.add({id: task(name=f"other/{id}") for id in "ab"} | {"dataset.toml": MANIFEST})
    repo.ok("release")
    shutil.copy(repo.out / "dataset.toml", repo.src)
    shutil.rmtree(repo.src / "b")
    repo.add({"c": task(name="other/c")})
    result = repo.fails("release")
    assert sorted(result.codes) == ["orphan-pin", "unlisted-task"]
    assert result.err.count("a manifest with no [[tasks]] is filled in by itself") == 2


def test_the_notes_name_a_failed_task_and_the_tags_that_versions_do_not_follow(repo):
    pretend(repo, "on='request'", f"{PLAYING}, silence=['trial-failed']")
    repo.add(solved("a", "b", "c", more={"environment/Dockerfile": "FROM python:3"}))
    fate(repo, "a", "0")
    repo.fails("trial", "only=a,b")
    assert "versions do not follow these image tags: python:3\n" in repo.ok("diff").out
    said = repo.ok("release", "format=markdown").out
    assert "\n1 task passed trials, 1 not played, 1 failed: `a`.\n" in said
    assert "\nVersions do not follow these image tags: `python:3`.\n" in said
    pretend(repo, "exclude=['a']", f"{PLAYING}, silence=['trial-failed']")
    assert "2 tasks passed trials, 0 not played, 1 failed: a\n" in repo.ok("release").out


def test_the_notes_fit_into_a_github_release():
    effects = ["rerun", "reuse", "added"] * 3000
    tasks = [Difference(f"t{n}", one, "1.0.0", f"{n}.0.0", ["x"]) for n, one in enumerate(effects)]
    said = "".join(f"{line}\n" for line in notes.markdown("src", Diff(tasks, "1.0.0", "2.0.0")))
    assert 124_000 < len(said) <= 125_000
    assert "### Added\n\n- 3,000 more lines do not fit" in said and "--diff jobs/FIRST" in said


def test_an_interrupt_between_the_lock_and_the_output_says_to_publish(repo):
    repo.declare(LOCK)
    repo.add({"a": task(name="org/a")})
    result = repo.doit("release", before=before_commit("import os; os.kill(os.getpid(), 2)"))
    assert "the lock has the release 1.0.0" in result.out and "run `doit publish`" in result.out
    assert "released" not in result.out and not repo.out.exists()


@pytest.mark.parametrize(("ref", "codes"), [("heads", ["reused-version"]), ("remotes/origin", [])])
def test_a_local_branch_reserves_its_versions_and_a_remote_one_does_not(repo, ref, codes):
    repo.declare(LOCK)
    repo.git("init")
    for text in ("First.", "Second."):
        repo.add({"a": task({"instruction.md": text}, "org/a")})
        repo.git("add", "src")
        repo.ok("release")
        repo.git("add", "harbor.lock")
        repo.git("commit", "-m", "Release")
    repo.git("update-ref", f"refs/{ref}/next-release", "HEAD")
    repo.git("reset", "--hard", "HEAD~")
    repo.add({"a/instruction.md": "Third."})
    assert list(set(repo.doit("release").codes)) == codes


def test_the_starts_of_git_grow_only_as_the_datasets_do(repo):
    names = [f"d{number}" for number in range(6)]
    one = "Dataset({0!r}, 'out/{0}', lock='{0}.lock', org={0!r}, trials=Trials(on='request'))"
    repo.dodo(f"task_publish = harbor_rules({', '.join(map(one.format, names))})")
    repo.git("init")
    for text in ("First.", "Second."):
        write(repo.path, {f"{name}/a": task({"instruction.md": text}) for name in names})
        repo.git("add", *names)
        repo.ok("release", env={"GIT_TRACE": str(repo.path / text)})
        repo.git("add", "*.lock")
        repo.git("commit", "-m", "Release")
    assert (repo.path / "Second.").read_text().count(" rev-list ") == len(names)
