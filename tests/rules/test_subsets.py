"""select and manifest."""

import tomllib

import pytest

from support import MANIFEST, names, rows, task, template

TASKS = {
    "easy-1": task(),
    "easy-7": task(),
    "hard/x": task(),
    "hard/deep/y": task(),
    "t": template(),
}
PIN = '# Of {0}\n[[tasks]]\nname = "{0}"\ndigest = "sha256:' + "0" * 64 + '"\n'


@pytest.mark.parametrize(
    ("select", "ids"),
    [
        (["easy-*", "!easy-7"], "easy-1"),
        (["easy-*", "!*-7", "easy-7", "r2"], "easy-1 easy-7 r2"),
        (["!easy-?", "!r1"], "r2 x y"),
        (["hard/*"], "x y"),
        (["hard/", "!hard/deep/y"], "x"),
        (["t/"], "r1 r2"),
        (["t/r[2-9]", "./easy-1"], "easy-1 r2"),
    ],
)
def test_patterns(repo, select, ids):
    repo.declare(f"select={select}")
    repo.add(TASKS)
    assert repo.ok().err == ""
    assert names(repo.out) == ids.split()


def test_what_is_not_selected_may_be_broken(repo):
    repo.declare("select=['x/a', 'r1', 'typo*']")
    bad_row = rows("r1") + '{"task_id": "r2", "_ng_x": 1}'
    repo.add(
        {"x/a": task(), "y/a": task({"task.toml": "["}), "t": template({"tasks.jsonl": bad_row})}
    )
    result = repo.fails()
    assert result.codes == ["unmatched-pattern"]
    assert "typo*" in result.err
    repo.declare("select=['x/a', 'r1']")
    assert repo.ok().codes == []
    repo.declare("select=[]")
    assert repo.fails().codes == ["no-tasks"]


@pytest.mark.parametrize("sync", [False, True])
def test_pins_of_unselected_tasks_are_left_out(repo, sync):
    pins = "".join(map(PIN.format, ["org/a", "org/b", "org/r1", "other/x"]))
    repo.declare(
        f"select=['a'], manifest='lite.toml', sync_digests={sync}, silence=['stale-digest']"
    )
    repo.add(
        {"a": task(name="org/a"), "b": task(name="org/b"), "t": template(), "dataset.toml": "["}
    )
    assert repo.fails().codes == ["bad-manifest"]
    repo.add({"../lite.toml": MANIFEST + pins})
    assert repo.ok().err == ""
    text = (repo.out / "dataset.toml").read_text()
    assert [pin["name"] for pin in tomllib.loads(text)["tasks"]] == ["org/a", "other/x"]
    assert [line for line in text.splitlines() if "#" in line] == ["# Of org/a", "# Of other/x"]


def test_one_hub_name_twice_and_no_manifest_to_sync(repo):
    lite = "Dataset('src', 'lite', 'lite', sync_digests=True)"
    repo.dodo(f"task_publish = harbor_rules(Dataset('src', 'out', sync_digests=True), {lite})")
    repo.add({"a": task(name="org/a")})
    assert repo.ok().codes == ["no-manifest"]
    repo.add({"dataset.toml": MANIFEST})
    assert repo.ok().codes == repo.ok("status").codes == ["same-hub-name"]
