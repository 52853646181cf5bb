"""Over any history of releases, a version never misleads Harbor."""

import itertools
import shutil
import tempfile
import tomllib
from pathlib import Path

import pytest
from harbor.job_diff import _version_action
from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher import pipeline
from harbor_publisher.model.entries import content_of
from harbor_publisher.model.keys import git_digest
from harbor_publisher.options import Options
from harbor_publisher.pipeline.task import read_task, summarize
from harbor_publisher.plan.root import plan_root
from harbor_publisher.release.effects import effect_of_versions
from support import task, write

AGENT, GRADER, NOBODY = "agent", "grader", "nobody"
COMPOSE = "environment/docker-compose.yaml"
# Each thing that can change, with who can tell.
FILES = {
    **dict.fromkeys(["instruction.md", "environment/x", "trajectory.json", ".gitignore"], AGENT),
    **dict.fromkeys(["steps/s/instruction.md", "steps/s/workdir/tests/x", "steps/tests/x"], AGENT),
    **dict.fromkeys(["environment/solution/x", "environment/README.md", COMPOSE], AGENT),
    **dict.fromkeys(["tests/x", "tests/solution/x", "steps/s/tests/x"], GRADER),
    **dict.fromkeys(["README.md", "solution/x", "steps/s/solution/x"], NOBODY),
}
KEYS = {
    **dict.fromkeys(["agent.timeout_sec", "environment.env.metadata", "artifacts", "new"], AGENT),
    **dict.fromkeys(["verifier.collect", "verifier.new", "task.new", "solution.new"], AGENT),
    **dict.fromkeys(["verifier.timeout_sec", "verifier.env.X"], GRADER),
    **dict.fromkeys(["metadata.x", "task.description", "solution.env.X", "# comment"], NOBODY),
}
CHOICES = {
    **{thing: [None, "1", "2"] for thing in FILES | KEYS},
    "id": ["a", "a", "b", None],
    "task.name": ['"org/a"', '"org/b"'],
    "task.version": [None, '"0.1.0"', '"1.0.1"', '"2.1.0"'],
    "verifier.environment_mode": [None, '"separate"', '"separate"'],
}
STEP = st.sampled_from(list(CHOICES)).flatmap(
    lambda k: st.tuples(st.just(k), st.sampled_from(CHOICES[k]))
)


def release(top, state):
    """Returns the task's name, version and content."""
    shutil.rmtree(top / "src", ignore_errors=True)
    files = {path: text for path, text in state.items() if path in FILES or "/" in path}
    config = "".join(
        f"{k} = {v}\n" for k, v in sorted(state.items()) if v and k not in files and k != "id"
    )
    write(
        top / "src", {"other": task(), state["id"] or ".gone": task(files | {"task.toml": config})}
    )
    options = Options(str(top / "src"), str(top / "out"), lock=str(top / "lock"))
    source = pipeline.discover(options)
    reader = pipeline.open_reader(source, options, releasing=True)
    plans = {id: read_task(reader, one)[0] for id, one in source.tasks.items()}
    built = {
        id: summarize(p, content_of(p.entries), pipeline.Installed(None)) for id, p in plans.items()
    }
    plan_root(source, built, reader).release.record(options.lock)
    if plan := plans.get(state["id"]):
        version = tomllib.loads(plan.entries["task.toml"].data.decode())["task"]["version"]
        return plan.name, version, git_digest(content_of(plan.entries))
    return None


@settings(max_examples=60)
@given(st.booleans(), st.lists(st.lists(STEP, max_size=2), min_size=3, max_size=8))
def test_no_two_contents_share_a_version_and_no_reuse_is_false(separate, history):
    state = {
        "id": "a",
        "task.name": '"org/a"',
        "verifier.environment_mode": '"separate"' if separate else None,
    }
    releases = []
    with tempfile.TemporaryDirectory() as top:
        for changes in [[], *history]:
            state = state | dict(changes)
            if found := release(Path(top), state):
                releases.append((*found, state))
    for (name, old, content, before), (other, new, now, after) in itertools.combinations(
        releases, 2
    ):
        if name != other:
            continue
        assert old != new or content == now
        told = {
            who for thing, who in (FILES | KEYS).items() if before.get(thing) != after.get(thing)
        }
        modes = {before["verifier.environment_mode"], after["verifier.environment_mode"]}
        action = _version_action(old, new)
        if AGENT in told or len(modes) > 1 or (GRADER in told and None in modes):
            assert action == "rerun"
        elif GRADER in told:
            assert action != "reuse"


@pytest.mark.parametrize("path", ["solution/x", "README.md"])
@pytest.mark.parametrize(
    "compose", ["volumes: [../solution:/s]", "extends: {file: x}", "include: [x]", "x: ${IN_ENV}"]
)
def test_what_a_compose_file_can_reach_is_seen_by_the_agent(tmp_path, compose, path):
    state = {"id": "a", "task.name": '"org/a"', COMPOSE: compose}
    assert [release(tmp_path, state | {path: n})[1] for n in "12"] == ["1.0.0", "2.0.0"]


@pytest.mark.parametrize(
    ("steps", "version"),
    [
        ('[{name = "s", min_reward = 1}, {name = "t"}]', "2.0.0"),
        ('[{name = "t"}, {name = "s", min_reward = 1}]', "1.1.0"),
    ],
)
def test_no_regrade_behind_a_step_that_decides_if_the_next_is_played(tmp_path, steps, version):
    state = {"id": "a", "task.name": '"org/a"', "verifier.environment_mode": '"separate"'}
    state |= {"steps": steps, "steps/s/instruction.md": "1", "steps/t/instruction.md": "1"}
    assert [release(tmp_path, state | {"tests/x": n})[1] for n in "12"] == ["1.0.0", version]


def test_a_lock_of_0_2_moves_no_version(tmp_path):
    """It has one more part for a task whose compose file names a parent folder."""
    state = {"id": "a", "task.name": '"org/a"', COMPOSE: "volumes: [../solution:/s]"}
    release(tmp_path, state)
    lock, part = tmp_path / "lock", '"what docker-compose.yaml reaches": "0123456789abcdef"'
    old = lock.read_text().replace('}, "was"', f', {part}}}, "was"', 1)
    assert part in old
    lock.write_text(old)
    assert release(tmp_path, state)[1] == "1.0.0"
    assert lock.read_text() == old


def test_versions_are_read_as_harbor_reads_them():
    versions = "1.0.0 1.0.1 1.1.0 2.0.0 1.0.0-rc1 1.0.1-rc.2 1.0.0+b 1.0 v1.0.0 01.0.0 1.0.0-01"
    for old, new in itertools.permutations(versions.split(), 2):
        try:
            action = _version_action(old, new)
        except ValueError:
            action = "abort"
        assert effect_of_versions(old, new) == action, (old, new)
