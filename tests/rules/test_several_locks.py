"""One name and version is one content, over several locks and over merged branches."""

import json
import tomllib

import pytest

from support import LOCK, MANIFEST, task, template, write

FULL = "Dataset('src', 'out', 'full', lock='full.lock', trials=Trials(on='request'))"
LITE = "Dataset('src', 'lite', 'lite', select=['a'], lock='lite.lock', trials=Trials(on='request'))"


def declare(repo, *datasets):
    repo.dodo(f"task_publish = harbor_rules({', '.join(datasets)})")


def versions(repo, *folders):
    configs = [tomllib.loads((repo.path / folder / "task.toml").read_text()) for folder in folders]
    return [config["task"]["version"] for config in configs]


def test_a_subset_with_its_own_lock_continues_the_versions(repo):
    declare(repo, FULL)
    repo.add({"a": task(name="org/a"), "b": task(name="org/b")})
    repo.ok("release")
    repo.add({"a/instruction.md": "Second."})
    repo.ok("release")
    declare(repo, FULL, LITE)
    repo.ok("release")
    assert versions(repo, "out/a", "lite/a") == ["2.0.0", "2.0.0"]

    repo.add({"a/instruction.md": "Third."})
    repo.ok("release:lite")
    repo.add({"a/instruction.md": "Second.", "a/README.md": ""})
    repo.ok("release:full")
    assert versions(repo, "out/a", "lite/a") == ["4.0.0", "3.0.0"]

    repo.add({"a/instruction.md": "Second, reworded."})
    repo.ok("release:full", "reuse=a")
    repo.ok("release")
    assert versions(repo, "out/a", "lite/a") == ["4.0.1", "4.0.1"]
    assert repo.ok("diff").out.count("no change") == 2


def test_a_reuse_that_was_declared_in_one_dataset_is_declared_in_the_others(repo):
    declare(repo, FULL, LITE)
    repo.add({"a": task(name="org/a")})
    repo.ok("release")
    repo.add({"a/instruction.md": "Reworded."})
    repo.ok("release:full", "reuse=a")
    line = "a 1.0.0 -> 1.0.1: instruction.md (the author declared it a reuse)"
    assert line in repo.ok("release:lite").out


def test_one_name_under_two_ids_settles_on_one_version(repo):
    declare(repo, FULL, "Dataset('other', 'out2', lock='other.lock', trials=Trials(on='request'))")
    for text in ("First.", "Second."):
        same = task({"instruction.md": text}, "org/a")
        write(repo.path, {"src/a": same, "other/b": same})
        repo.ok("release:full")
        repo.ok("release:other")
    repo.ok()
    assert versions(repo, "out/a", "out2/b") == ["2.0.0", "2.0.0"]


def test_two_contents_of_one_name_and_version_are_refused(repo):
    config = '[task]\nname = "org/a"\nversion = "1.0.0"\n'
    repo.add({"a": task({"task.toml": config})})
    write(repo.path, {"hints/environment/hint": ""})
    hinted = "Dataset('src', 'easy', 'easy', shared=[Shared('hints')], {})"
    for lock in ("lock='easy.lock', trials=Trials(on='request')", ""):
        declare(repo, FULL, hinted.format(lock))
        for target in ("release", "publish:easy"):
            assert repo.fails(target).codes == ["version-clash"]
        assert not [*repo.path.glob("*.lock"), *repo.path.glob("easy")]
    declare(repo, "Dataset('src', 'out')", hinted.format(""))
    assert repo.ok().codes == ["same-task-name"]

    declare(repo, FULL, "Dataset('src', 'plain', 'plain', trials=Trials(on='request'))")
    repo.ok()
    repo.ok("release")
    repo.add({"a/instruction.md": "New, and still 1.0.0 where there is no lock."})
    assert repo.fails().codes == ["version-clash"]


def test_rows_of_one_name_in_two_datasets_are_named_without_a_lock(repo):
    declare(repo, "Dataset('src', 'out')", "Dataset('other', 'out2')")
    write(repo.path, {"src/t": template(), "other/t": template()})
    assert repo.ok().codes == []
    write(repo.path, {"other/t/instruction.template.md": "Write {{ answer }}."})
    for command in ("publish", "status"):
        result = repo.ok(command)
        assert set(result.codes) == {"same-task-name"}
        assert "org/r1" in result.err


@pytest.fixture
def branches(repo):
    """Two branches each release a change of one task, and the second is merged into the first."""

    def commit(*args):
        repo.ok("release", *args)
        repo.git("add", "dodo.py", "src", "harbor.lock")
        repo.git("commit", "-m", "Release")

    def merge(ours, theirs):
        repo.git("init", "-b", "main")
        repo.git("add", "src")
        commit()
        for branch, id in (("theirs", theirs), ("ours", ours)):
            repo.git("checkout", "--detach", "main")  # As on two machines.
            repo.add({f"{id}/instruction.md": "New."})
            commit()
            repo.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
        identity = "-c", "user.name=t", "-c", "user.email=t@example.com"
        process = repo.spawn("git", *identity, "merge", "origin/theirs")
        process.communicate()
        return process.returncode

    repo.declare(f"{LOCK}, sync_digests=True")
    repo.add({id: task(name=f"org/{id}") for id in "abcde"} | {"dataset.toml": MANIFEST})
    return merge


def test_a_merge_of_two_releases_gets_a_version_of_its_own(repo, branches):
    assert branches("b", "d") == 0
    said = repo.ok("release").out
    assert "2.0.0 -> 3.0.0: no task changed" in said
    assert "merged from two releases" in said
    assert versions(repo, "out/a", "out/b", "out/d") == ["1.0.0", "2.0.0", "2.0.0"]
    assert "3.0.0: no change" in repo.ok("release").out
    repo.add({"a/README.md": ""})
    repo.git("add", "src")
    assert "3.0.0 -> 3.0.1: 1 reuse" in repo.ok("release").out
    assert "3.0.1: no change" in repo.ok("diff").out


def test_neighbours_conflict_and_the_higher_lines_resolve_it(repo, branches):
    assert branches("b", "c") == 1
    assert repo.fails("release").codes == ["bad-lock"]
    lock, kept = repo.path / "harbor.lock", {}
    for line in lock.read_text().splitlines(keepends=True):
        if line.startswith("{"):
            id = json.loads(line).get("task", line)
            kept[id] = max(kept.get(id, ""), line)
    lock.write_text("".join(kept.values()))
    assert "2.0.0 -> 3.0.0: no task changed" in repo.ok("release").out
