"""Only a release gives a version, and never one that other content has had."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from repo import before_commit
from support import (
    LOCK,
    MANIFEST,
    PROJECT,
    identities,
    let_the_clock_tick,
    needs_bwrap,
    task,
    template,
    tree,
    write,
)
from trial_rig import fate, pretend

ONLY_LOCK = "lock='harbor.lock'"


def version(folder):
    return tomllib.loads((folder / "task.toml").read_text())["task"].get("version")


def versions(repo):
    """Return the versions of a, b and the dataset in the output."""
    manifest = tomllib.loads((repo.out / "dataset.toml").read_text())
    return version(repo.out / "a"), version(repo.out / "b"), manifest["dataset"].get("version")


def commit(repo):
    repo.git("add", "dodo.py", "src", "harbor.lock")
    repo.git("commit", "-m", "Release")


def release(repo, files):
    repo.add(files)
    repo.git("add", "src")
    repo.ok("release")
    commit(repo)


def run_agent(repo, job, *earlier, path="out"):
    """Run the real Harbor, and return the tasks that it did not reuse."""
    harbor = Path(repo.python).with_name("harbor")
    command = [harbor, "run", "-p", path, "-a", "nop", "-e", "bwrap_env:BwrapEnvironment", "-qy"]
    diffs = [word for name in earlier for word in ("--diff", f"jobs/{name}")]
    env = {"PYTHONPATH": str(PROJECT / "tests/helpers"), "HOME": str(repo.path.parent)}
    repo.run(*command, "--job-name", job, *diffs, env=env)
    results = [json.loads(file.read_text()) for file in repo.path.glob(f"jobs/{job}/*/result.json")]
    assert all(result["verifier_result"] for result in results)
    return sorted(result["task_name"] for result in results)


@pytest.fixture
def released(repo):
    repo.declare(LOCK)
    repo.git("init", "-b", "main")
    release(repo, {"a": task(name="org/a"), "b": task(name="org/b"), "dataset.toml": MANIFEST})
    return repo


def test_a_draft_has_no_version_and_switching_builds_only_the_drafts(released):
    released.add({"a/instruction.md": "Draft.", "dataset.toml": f"{MANIFEST}version = '1.0.0'"})
    released.add({"a/task.toml": "[task]\nname = 'org/a'\nversion = '1.0.0'\n"})
    let_the_clock_tick()
    assert released.built() == ["a"]
    assert versions(released) == (None, "1.0.0", None)
    assert version(Path(released.path, released.ok("preview", "only=a").out.strip())) is None
    assert "rerun   a 1.0.0 -> 2.0.0" in released.ok("diff").out
    released.ok("status")

    planned = "import harbor_publisher.plan.task as m; m.PHASES.append(lambda _, r: %s)"
    log = "open('planned', 'a').write(r.task.id)"
    assert released.built("release", before=planned % log) == ["a"]
    assert set((released.path / "planned").read_text()) == {"a"}
    assert versions(released) == ("2.0.0", "1.0.0", "2.0.0")

    before = identities(released.out)
    (released.path / "planned").unlink()
    report = released.ok("format=json", before=planned % log).dataset
    assert not (released.path / "planned").exists()
    assert (report["built"], report["published"], identities(released.out)) == ([], False, before)
    assert released.from_nothing()[1] == tree(released.out)


def test_nothing_has_a_version_before_the_first_release(repo):
    repo.declare(LOCK)
    repo.add({"a": task(name="org/a"), "b": task(name="org/b"), "dataset.toml": MANIFEST})
    repo.ok()
    assert versions(repo) == (None, None, None)
    assert not (repo.path / "harbor.lock").exists()


def test_a_higher_version_in_the_source_waits_for_a_release(released):
    released.add({"a/task.toml": '[task]\nname = "org/a"\nversion = "5.0.0"\n'})
    released.ok()
    assert versions(released) == ("1.0.0", "1.0.0", "1.0.0")
    released.ok("release")
    assert versions(released) == ("5.0.0", "1.0.0", "2.0.0")


def test_a_version_alone_replays_no_trial(repo):
    pretend(repo, more=ONLY_LOCK)
    repo.add({"t": template({"solution/answer.template.md": "42"})})
    assert repo.ok("format=json").dataset["played"] == ["r1", "r2"]
    assert repo.ok("release", "format=json").dataset["played"] == []


FAULTS = {
    "the lock cannot be written": "import harbor_publisher.base.locks as m\n"
    "m.replace_file = lambda *_: open('/', 'w')",
    "killed before the lock": "import os, harbor_publisher.base.locks as m\n"
    "m.replace_file = lambda *_: os._exit(9)",
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["release", "publish release"])
def test_a_release_that_stops_early_gives_no_version_out(released, fault, command):
    released.add({"a/instruction.md": "New."})
    lock = (released.path / "harbor.lock").read_bytes()
    released.fails(*command.split(), before=FAULTS[fault])
    assert (released.path / "harbor.lock").read_bytes() == lock
    released.ok()
    assert versions(released) == (None, "1.0.0", None)


def test_a_release_whose_trials_fail_gives_no_version_out(repo):
    pretend(repo, "on='release'", ONLY_LOCK)
    repo.add({"t": template({"solution/answer.template.md": "42"})})
    fate(repo, "r1", "0")
    repo.fails("publish", "release")
    assert not (repo.path / "harbor.lock").exists()


def test_no_trial_can_come_between_a_publish_and_its_release(released):
    assert released.fails("publish", "trial", "release").codes == ["bad-variable"]


def test_a_release_whose_output_cannot_be_changed_still_gives_its_notes(released):
    released.add({"a/instruction.md": "New."})
    damage = before_commit("open('.out.publish/stage/a/instruction.md', 'w').close()")
    result = released.fails("release", "format=markdown", before=damage)
    assert "- `a` `1.0.0` -> `2.0.0`" in result.out
    assert "the lock has the release 2.0.0, but publishing it failed" in result.err
    released.ok()
    assert versions(released) == ("2.0.0", "1.0.0", "2.0.0")


def test_a_publish_finishes_a_release_that_was_killed_after_its_lock(released):
    released.add({"a/instruction.md": "New."})
    released.fails("release", before=before_commit("import os; os._exit(9)"))
    released.ok()
    assert versions(released) == ("2.0.0", "1.0.0", "2.0.0")


@pytest.mark.exhaustive
@needs_bwrap
def test_harbor_never_reuses_the_result_of_a_draft(released):
    released.add({"a/instruction.md": "Draft."})
    released.ok()
    assert run_agent(released, "draft") == ["org/a", "org/b"]
    release(released, {"a/instruction.md": "Other text."})
    release(released, {"a/README.md": ""})
    assert versions(released)[0] == "2.0.1"
    assert run_agent(released, "second", "draft") == ["org/a"]
    # As the notes say, the last job is not enough.
    assert run_agent(released, "third", "draft", "second") == []
    assert run_agent(released, "fourth", "second") == ["org/b"]


def follow_help(repo, result):
    repo.run("sh", "-c", result.err.split("run `")[1].split("`")[0])


@pytest.mark.exhaustive
@needs_bwrap
def test_harbor_never_reuses_the_result_of_a_reverted_release(released):
    release(released, {"a/instruction.md": "Second."})
    assert run_agent(released, "reverted") == ["org/a", "org/b"]
    released.git("revert", "--no-edit", "HEAD")
    released.add({"a/instruction.md": "Third."})
    follow_help(released, released.fails("release"))
    release(released, {})
    release(released, {"a/README.md": ""})
    assert run_agent(released, "next", "reverted") == ["org/a"]


def test_a_reverted_release_keeps_its_versions(released):
    release(released, {"a/instruction.md": "Second."})
    release(released, {"a/instruction.md": "Third."})
    released.git("revert", "--no-edit", "HEAD", "HEAD~1")
    released.add({"a/instruction.md": "Fourth."})
    lock = (released.path / "harbor.lock").read_bytes()
    result = released.fails("release")
    assert set(result.codes) == {"reused-version"}
    assert "version 2.0.0" in result.err
    assert (released.path / "harbor.lock").read_bytes() == lock
    follow_help(released, result)
    released.ok("release")
    assert versions(released) == ("4.0.0", "1.0.0", "4.0.0")


def test_what_was_reverted_may_be_released_again_and_so_may_a_patch(released):
    release(released, {"a/instruction.md": "Second."})
    released.git("revert", "--no-edit", "HEAD")
    release(released, {"a/instruction.md": "Second."})
    assert versions(released) == ("2.0.0", "1.0.0", "2.0.0")
    released.git("revert", "--no-edit", "HEAD")
    release(released, {"a/README.md": ""})
    assert versions(released) == ("1.0.1", "1.0.0", "1.0.1")


def test_the_datasets_reverted_version_is_not_given_again(released):
    release(released, {"a/instruction.md": "Second."})
    released.git("revert", "--no-edit", "HEAD")
    released.add({"b/instruction.md": "Second."})
    assert released.fails("release").codes == ["reused-version"]
    release(released, {"dataset.toml": f"{MANIFEST}version = '3.0.0'"})
    assert versions(released) == ("1.0.0", "2.0.0", "3.0.0")


def test_no_version_is_given_from_which_a_reverted_one_would_be_regraded(released):
    config = '[task]\nname = "org/a"\nversion = "2.3.0"\n'
    release(released, {"a/instruction.md": "Second.", "a/task.toml": config})
    released.git("revert", "--no-edit", "HEAD")
    released.add({"a/instruction.md": "Third.", "dataset.toml": f"{MANIFEST}version = '3.0.0'"})
    assert released.fails("release").codes == ["reused-version"]


def test_a_deleted_lock_is_no_fresh_start_and_a_damaged_commit_is_passed_over(released):
    write(released.path, {"harbor.lock": "<<<<<<< HEAD\n[]\n{}\n"})
    commit(released)
    released.git("rm", "harbor.lock")
    released.git("commit", "-m", "Start again")
    released.add({"a/instruction.md": "Second."})
    follow_help(released, released.fails("release"))
    released.ok("release")
    assert versions(released) == ("2.0.0", "1.0.0", "2.0.0")


def test_a_lock_that_was_moved_keeps_its_history(released):
    release(released, {"a/instruction.md": "Second."})
    released.git("revert", "--no-edit", "HEAD")
    released.git("mv", "harbor.lock", "my bench.lock")
    released.git("commit", "-m", "Move")
    released.declare(LOCK.replace("harbor", "my bench"))
    released.add({"a/instruction.md": "Third."})
    follow_help(released, released.fails("release"))
    released.ok("release")
    assert versions(released) == ("3.0.0", "1.0.0", "3.0.0")


def test_the_lock_of_a_dataset_that_is_gone_still_reserves_its_versions(released):
    released.git("rm", "harbor.lock")
    released.git("commit", "-m", "Drop the dataset")
    released.declare(LOCK.replace("harbor", "another"))
    released.add({"a/instruction.md": "Second."})
    result = released.fails("release")
    assert result.codes == ["reused-version"]
    assert 'help: set version = "2.0.0"' in result.err
    released.add(with_version("a", "2.0.0"))
    released.ok("release")
    assert versions(released) == ("2.0.0", "1.0.0", "1.0.0")


def with_version(name, version):
    return {f"{name}/task.toml": f'[task]\nname = "org/{name}"\nversion = "{version}"\n'}


@pytest.mark.parametrize("file", ["instruction.md", "README.md"])
def test_no_patch_follows_a_version_that_two_branches_gave_out(released, file):
    released.git("checkout", "-b", "other")
    release(released, {"a/instruction.md": "Second.", f"a/{file}": "Theirs."})
    released.git("checkout", "main")
    released.git("update-ref", "refs/remotes/origin/other", "other")
    released.git("branch", "-D", "other")
    release(released, {"a/instruction.md": "Second.", f"a/{file}": "Ours."})
    released.git("merge", "--no-edit", "-X", "ours", "origin/other")
    released.add({"a/README.md": "Merged."})
    released.git("add", "src")
    if file == "instruction.md":
        result = released.fails("release")
        assert result.codes == ["reused-version"]
        assert 'help: set version = "3.0.0"' in result.err
        released.add(with_version("a", "3.0.0"))
    released.ok("release")
    assert versions(released)[0] == ("3.0.0" if file == "instruction.md" else "2.0.1")


def test_the_help_does_not_restore_a_lock_that_is_already_the_latest(released):
    released.git("checkout", "-b", "old")
    release(released, {"b/README.md": "For 1.x."})
    released.git("tag", "v1.0.1")
    released.git("checkout", "main")
    release(released, {"a/instruction.md": "Second."})
    released.add({"b/README.md": "For 2.x."})
    assert 'help: set version = "2.0.0"' in released.fails("release").err
    release(released, with_version("b", "2.0.0"))


def test_a_shallow_clone_says_what_it_cannot_see(released):
    release(released, {"a/README.md": ""})
    shallow = released.path.parent / "shallow"
    released.git("clone", "--depth=1", f"file://{released.path}", shallow)
    write(shallow, {"src/a/instruction.md": "New."})
    assert "the clone is shallow" in released.ok("release", cwd=shallow).out


def test_a_lock_that_git_ignores_is_not_written(repo):
    repo.declare(LOCK)
    repo.git("init")
    repo.add({"a": task(name="org/a"), "../.gitignore": "*.lock\n"})
    repo.git("add", "src")
    assert repo.fails("release").codes == ["ignored-lock"]
    assert not (repo.path / "harbor.lock").exists()
    repo.add({"../.gitignore": "*.lock\n!harbor.lock\n"})
    repo.ok("release")


def test_a_sparse_checkout_releases_only_a_whole_dataset(released):
    write(released.path, {"docs/page.md": ""})
    released.git("add", "docs")
    commit(released)
    released.git("sparse-checkout", "set", "src/a")
    assert released.fails("release").codes == ["partial-checkout"]
    released.git("sparse-checkout", "set", "src")
    assert not (released.path / "docs").exists()
    assert "no change" in released.ok("release").out


def test_the_tasks_of_an_absent_submodule_are_not_released_as_removed(released):
    other = write(released.path.parent / "other", {"c": task(name="org/c")})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        released.git("-C", other, *arguments)
    released.git("-c", "protocol.file.allow=always", "submodule", "add", other, "src/more")
    release(released, {})
    released.git("submodule", "deinit", "src/more")
    assert "partial-checkout" in released.fails("release").codes
    shutil.rmtree(released.src / "more")
    released.git("rm", "--cached", "src/more")
    assert "1 removed" in released.ok("release").out
