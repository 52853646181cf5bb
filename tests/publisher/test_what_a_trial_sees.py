"""No change that a trial can see keeps its pass, and one that it cannot see does.

Who sees what is written down here a second time, from Harbor's sources.
"""

import tomllib
from stat import S_IFDIR, S_IFREG

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher.model.entries import Entry, content_of
from harbor_publisher.model.plan import Plan
from harbor_publisher.model.summary import views_of

ALL, NONE = {"oracle", "nop", "wrong/x", "wrong/y"}, set()
FILES = {
    "README.md": NONE,
    "solution/solve.sh": {"oracle"},
    "solution/README.md": {"oracle"},
    "solution/tests/a": {"oracle"},
    "steps/s/solution/solve.sh": {"oracle"},
    "wrong/x/data": {"wrong/x"},
    "wrong/y/lib/data": {"wrong/y"},
    **dict.fromkeys(["instruction.md", "task_data.json", "trajectory.json", ".gitignore"], ALL),
    **dict.fromkeys(["environment/Dockerfile", "environment/README.md"], ALL),
    **dict.fromkeys(["environment/solution/a", "tests/solution/a", "tests/README.md"], ALL),
    **dict.fromkeys(["steps/s/instruction.md", "steps/s/tests/test.sh", "tests/test.sh"], ALL),
    **dict.fromkeys(["steps/s/workdir/solution/a", "steps/solution/instruction.md"], ALL),
}
# Each is a line of task.toml, with a place for a number. Those with "-" are of the one step.
KEYS = {
    "# {}": NONE,
    "metadata.level = {}": NONE,
    "metadata.solution.verifier = {}": NONE,
    "task.description = '{}'": NONE,
    "task.keywords = ['{}']": NONE,
    "task.version = '{}.0.0'": NONE,
    "solution.env.A = '{}'": ALL - {"nop"},
    "task.name = 'org/{}'": ALL,
    "task.not_known_yet = {}": ALL,
    "not_known_yet.metadata = {}": ALL,
    "artifacts = ['/{}']": ALL,
    "agent.timeout_sec = {}": ALL,
    "environment.env.description = '{}'": ALL,
    "environment.docker_image = 'i:{}'": ALL,
    "verifier.env.metadata = '{}'": ALL,
    "verifier.timeout_sec = {}": ALL,
    "-min_reward = {}": ALL,
    "-verifier.timeout_sec = {}": ALL,
}
BASES = {"base image a": ALL, "the verifier's base image a": ALL}
SEEN_BY = FILES | KEYS | BASES
COMPOSE = ["environment/docker-compose.yaml", "tests/docker-compose.yaml"]
# A file's mode and bytes. Its number is also what a key or a base image gets.
FORMS = [(S_IFREG | 0o644, b"0"), (S_IFREG | 0o644, b"1"), (S_IFREG | 0o755, b"0")]
FORMS += [(S_IFREG | 0o600, b"0"), (S_IFDIR | 0o755, None)]


def views(task, compose=None, more_bits=0):
    """`task` has the number of a form for each thing that it holds."""
    lines = [key.format(task[key]) for key in KEYS if key in task]
    top = ["verifier.environment_mode = 'separate'", *(one for one in lines if one[0] != "-")]
    text = "\n".join([*top, "[[steps]]\nname = 's'", *(one[1:] for one in lines if one[0] == "-")])
    files = {path: FORMS[task[path]] for path in FILES if path in task}
    files |= dict.fromkeys(
        filter(None, ["wrong/x/solve.sh", "wrong/y/solve.sh", compose]), FORMS[0]
    )
    files["task.toml"] = FORMS[0][0], text.encode()
    plan = Plan(config=tomllib.loads(text), bases={b: str(task[b]) for b in BASES if b in task})
    for path, (mode, data) in files.items():
        entry = Entry(mode | more_bits, "", data)
        if path.startswith("wrong/"):
            plan.wrong.setdefault(path[6], {})[f"solution{path[7:]}"] = entry
        else:
            plan.entries[path] = entry
    return views_of(plan, content_of(plan.entries), solvable=True, examples=[])


def replayed(before, after, compose=None):
    old, new = views(before, compose), views(after, compose)
    return {role for role in ALL if old[role] != new[role]}


@pytest.mark.parametrize("thing", SEEN_BY)
def test_one_edit_replays_just_the_trials_that_see_it(thing):
    task = dict.fromkeys(SEEN_BY, 0)
    assert replayed(task, task | {thing: 1}) == SEEN_BY[thing]
    for compose in COMPOSE:
        mounted = SEEN_BY[thing] if thing.startswith("wrong/") else ALL
        assert replayed(task, task | {thing: 1}, compose) == mounted


things, forms = st.sampled_from(list(SEEN_BY)), st.integers(0, len(FORMS) - 1)


@settings(max_examples=200)
@given(st.dictionaries(things, forms), st.dictionaries(things, st.none() | forms, max_size=3))
def test_no_change_that_a_trial_can_see_keeps_its_pass(task, edits):
    edited = {thing: form for thing, form in (task | edits).items() if form is not None}
    changed = [thing for thing in edits if task.get(thing) != edited.get(thing)]
    assert replayed(task, edited) >= set().union(*(SEEN_BY[thing] for thing in changed))


def test_the_umask_of_a_clone_replays_nothing():
    task = dict.fromkeys(SEEN_BY, 0)
    assert views(task, more_bits=0o020) == views(task)
