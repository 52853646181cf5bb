"""The lock, versions, doit diff and doit release."""

import json
import shutil
import tomllib

import pytest
from harbor.publisher.packager import Packager

from doit_harbor.report import notes
from harbor_publisher.model.changes import Diff, Difference
from support import (
    LOCK,
    MANIFEST,
    PROJECT,
    TEST_SH,
    gym_task,
    identities,
    rows,
    task,
    template,
    tree,
    write,
)

SEPARATE = 'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n'


def named(name, config="", **more):
    return task({"task.toml": f'{config}[task]\nname = "org/{name}"\n', **more})


def versions(repo):
    found = {f.parent.name: tomllib.loads(f.read_text()) for f in repo.out.glob("*/task.toml")}
    dataset = tomllib.loads((repo.out / "dataset.toml").read_text())["dataset"]["version"]
    return {id: config["task"]["version"] for id, config in found.items()} | {"": dataset}


def hub_digest(folder):
    return f"sha256:{Packager.compute_content_hash(folder)[0]}"


def diff(repo, *args):
    return [tuple(item.values()) for item in repo.ok("diff", "format=json", *args).dataset["diff"]]


@pytest.fixture
def released(repo):
    repo.declare(f"{LOCK}, sync_digests=True")
    repo.add({"a": named("a"), "b": named("b", SEPARATE), "dataset.toml": MANIFEST})
    assert "released 1.0.0: 2 added" in repo.ok("release").out
    return repo


def test_a_release_changes_no_source_and_a_clone_agrees_with_it(repo):
    repo.declare(f"{LOCK}, sync_digests=True")
    repo.add({"a": named("a"), "dataset.toml": MANIFEST})
    source = tree(repo.src)
    repo.ok("release")
    before = identities(repo.out)
    assert not repo.ok("release", "format=json").dataset["published"]
    assert repo.built() == diff(repo) == []
    assert (identities(repo.out), tree(repo.src)) == (before, source)
    assert versions(repo) == {"a": "1.0.0", "": "1.0.0"}
    clone = repo.clone("harbor.lock", umask=0o002, state=False)
    assert diff(clone) == []


def test_each_effect_and_its_bump(released):
    released.add({"a/README.md": "", "a/solution/solve.sh": "", "b/tests/test.sh": f"{TEST_SH}#"})
    assert diff(released) == [
        ("a", "reuse", "1.0.0", "1.0.1", ["README.md", "solution/"]),
        ("b", "regrade", "1.0.0", "1.1.0", ["tests/"]),
    ]
    assert "  regrade b 1.0.0 -> 1.1.0: tests/test.sh\n" in released.ok("diff").out
    released.ok("release")
    assert versions(released) == {"a": "1.0.1", "b": "1.1.0", "": "1.1.0"}
    (released.src / "a/tests/test.sh").chmod(0o755)
    released.ok("release")
    assert versions(released) == {"a": "2.0.0", "b": "1.1.0", "": "2.0.0"}
    released.add({"dataset.toml": f"{MANIFEST}# New\n"})
    assert "2.0.0 -> 2.0.1: no task changed" in released.ok("release").out


def test_no_version_of_a_removed_task_or_of_its_name_is_used_again(released):
    shutil.rmtree(released.src / "a")
    assert diff(released) == [("a", "removed", "1.0.0", None, [])]
    released.ok("release")
    released.add({"a": named("a")})
    assert diff(released) == [("a", "added", None, "2.0.0", [])]
    released.ok("release")
    (released.src / "a").rename(released.src / "c")
    released.ok("release")
    assert versions(released) == {"b": "1.0.0", "c": "3.0.0", "": "4.0.0"}


def test_a_higher_version_in_the_source_wins(released):
    for id, version in (("a", "3.1.0"), ("b", "0.1.0")):
        with open(released.src / id / "task.toml", "a") as file:
            file.write(f'version = "{version}"\n')
    assert diff(released) == [("a", "rerun", "1.0.0", "3.1.0", ["task.toml (version)"])]
    released.add({"dataset.toml": f"{MANIFEST}version = '7.0.0'"})
    released.ok("release")
    assert versions(released) == {"a": "3.1.0", "b": "1.0.0", "": "7.0.0"}
    released.add({"a/task.toml": "[task]\nname = 'org/a'\nversion = '4.0'"})
    result = released.fails()
    assert result.codes == ["bad-version"]
    assert "src/a/task.toml:3" in result.err


def test_a_task_with_no_name(repo):
    repo.declare(LOCK)
    repo.add({"a": task()})
    assert repo.ok().codes == repo.fails("release").codes == ["unversioned-task"]
    repo.declare(f"{LOCK}, silence=['unversioned-task']")
    repo.ok("release")
    repo.add({"a/README.md": ""})
    assert diff(repo) == [("a", "rerun", None, None, ["README.md"])]


def test_an_org_names_each_task_that_has_no_name_in_the_output_alone(repo):
    repo.declare(f"{LOCK}, org='acme'")
    repo.add({"a": task({"task.toml": "version = '1.0'\r\n[metadata]\r\nx = 1"}), "b": named("b")})
    repo.add({"t": template() | {"task.toml": ""}, "dataset.toml": MANIFEST})
    source = tree(repo.src)
    assert repo.ok("release").codes == []
    listed = tomllib.loads((repo.out / "dataset.toml").read_text())["tasks"]
    assert [task["name"] for task in listed] == ["acme/a", "acme/r1", "acme/r2", "org/b"]
    assert (set(versions(repo).values()), tree(repo.src)) == ({"1.0.0"}, source)
    repo.add({"with space": task()})
    assert repo.fails().codes == ["bad-name"]
    repo.declare("org='acme/bench'")
    assert repo.fails().codes == ["bad-setting"]


DAMAGE = {
    "empty": lambda lines: [],
    "cut short": lambda lines: lines[:-1],
    "merge": lambda lines: [lines[0], "<<<<<<< HEAD\n", *lines[1:]],
    "twice": lambda lines: [*lines[:2], *lines[1:]],
    "half a line": lambda lines: [lines[0], lines[1][:40] + "\n", *lines[2:]],
    "version": lambda lines: [line.replace("1.0.0", "1.0") for line in lines],
    "newer": lambda lines: ['{"format": 4}\n', *lines[1:]],
}


def test_a_damaged_lock_is_never_a_fresh_start(released):
    lock = released.path / "harbor.lock"
    lines = lock.read_text().splitlines(keepends=True)
    assert [next(iter(json.loads(line))) for line in lines] == ["format", "task", "task", "dataset"]
    for how, damage in DAMAGE.items():
        lock.write_text(damaged := "".join(damage(lines)))
        assert released.fails("release").codes == ["bad-lock"], how
        assert lock.read_text() == damaged
    assert released.fails("status").codes == ["bad-lock"]
    lock.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert diff(released) == []


def test_format_1_of_the_lock(released):
    """Users have committed this text, so a change of it would bump every task."""
    assert (released.path / "harbor.lock").read_text() == (
        PROJECT / "tests/rules/format-1.lock"
    ).read_text()


def test_the_lock_stays_if_anything_fails(released):
    before = (released.path / "harbor.lock").read_bytes()
    released.add({"a/README.md": "", "b/instruction.md": b"\xff"})
    released.fails("release")
    assert (released.path / "harbor.lock").read_bytes() == before


@pytest.mark.parametrize("command", ["diff", "release"])
def test_without_a_lock(repo, command):
    repo.add({"a": task()})
    assert repo.fails(command).codes == ["no-lock"]


def test_a_release_of_another_source_is_refused(released):
    before = (released.path / "harbor.lock").read_bytes()
    assert released.fails("release", "source=src/a", "output=scratch").codes == ["bad-variable"]
    assert (released.path / "harbor.lock").read_bytes() == before
    assert not (released.path / "scratch").exists()


def test_only_old_results_are_warned_about(repo):
    repo.add({"a": named("a")})
    repo.ok()
    repo.declare(LOCK)
    result = repo.ok("diff", "against=out")
    assert ("its hub digest changes" in result.out, result.codes) == (True, [])
    said = repo.ok("release", "format=markdown").out
    assert "rerun" not in said
    assert "--diff" not in said


def test_a_lock_keeps_the_manifests_digests_right(repo):
    repo.add({"a": named("a")})
    repo.ok()
    pin = f'[[tasks]]\nname = "org/a"\ndigest = "{hub_digest(repo.out / "a")}"\n'
    repo.add({"dataset.toml": MANIFEST + pin})
    assert repo.ok().codes == []
    assert (repo.out / "dataset.toml").read_text() == MANIFEST + pin
    repo.declare(LOCK)
    assert repo.ok("release").codes == []
    [listed] = tomllib.loads((repo.out / "dataset.toml").read_text())["tasks"]
    assert listed["digest"] == hub_digest(repo.out / "a")
    assert listed["digest"] not in pin


def prebuilt(image, dockerfile, more=""):
    config = f"{more}environment.docker_image = '{image}'\n"
    return named("a", config, **{"environment/Dockerfile": dockerfile})


def test_a_stale_image_is_an_error_until_the_image_changes(repo):
    repo.declare(LOCK)
    uploaded = {"environment/Dockerfile": None, "environment/x": "1"}
    repo.add({"a": prebuilt("mine:1", "FROM x\n")})
    repo.add({"b": named("b", "environment.docker_image = 'mine:1'\n", **uploaded)})
    repo.ok("release")
    repo.add({"a": prebuilt("mine:1", "FROM y\n", "agent.timeout_sec = 9\n")})
    repo.add({"b/environment/x": "2"})
    result = repo.fails("release")
    assert result.codes == ["stale-image"]
    assert 'silence={"stale-image": ["a/task.toml"]}' in result.err
    repo.declare(f"{LOCK}, silence={{'stale-image': ['a']}}")
    repo.ok("release")
    repo.declare(LOCK)
    assert repo.fails().codes == ["stale-image"]
    repo.add({"a": prebuilt("mine:2", "FROM y\n")})
    assert repo.ok("release").codes == repo.ok().codes == []


def test_a_stale_image_stays_stale_when_its_folder_is_renamed(repo):
    repo.declare(LOCK)
    repo.add({"a": prebuilt("mine:1", "FROM x\n")})
    repo.ok("release")
    (repo.src / "a").rename(repo.src / "b")
    repo.add({"b/environment/Dockerfile": "FROM y\n"})
    assert repo.fails("release").codes == ["stale-image"]
    repo.add({"b/environment/Dockerfile": "FROM x\n"})
    repo.ok("release")
    assert repo.built() == []


def test_a_lock_of_0_3_shows_a_stale_image_and_stays_as_it_is(repo):
    repo.declare(LOCK)
    repo.add({"a": prebuilt("mine:1", "FROM x\n")})
    repo.ok("release")
    lock = repo.path / "harbor.lock"
    _, line, last = map(json.loads, lock.read_text().splitlines())
    del line["image"]
    lock.write_text(old := "".join(f"{json.dumps(item)}\n" for item in ({"format": 1}, line, last)))
    assert "1.0.0: no change" in repo.ok("release").out
    assert lock.read_text() == old
    repo.add({"a": prebuilt("mine:1", "FROM y\n")})
    assert repo.fails().codes == ["stale-image"]


def test_against_warns_where_harbor_would_do_otherwise(repo):
    def side(id, version, more=(), config=""):
        config += f'[task]\nname = "org/{id}"\nversion = "{version}"\n'
        return task({"task.toml": config, **dict(more)})

    played, read, graded = {"instruction.md": "New."}, {"README.md": ""}, {"tests/x": ""}
    ours = {
        "lower": side("lower", "1.0.0", played),
        "equal": side("equal", "1.0.1", played),
        "costly": side("costly", "2.0.0", read),
        "invalid": side("invalid", "2.0", played),
        "candidate": side("candidate", "1.0.2-rc1", played),
        "moved-here": side("moved", "1.0.1", played),
        "same": side("same", "1.0.1"),
        "major": side("major", "2.0.0", played),
        "patch": side("patch", "1.0.2", read),
        "minor": side("minor", "1.1.0", graded, SEPARATE),
        "shared": side("shared", "1.1.0", graded),
        "renamed": side("other", "1.0.1"),
    }
    theirs = {id: side(id, "1.0.1") for id in {*ours, "moved"} - {"moved-here"}}
    theirs |= {"minor": side("minor", "1.0.1", config=SEPARATE), "nameless": task()}
    write(repo.path / "old", theirs)
    repo.add(ours | {"nameless": task(read)})
    found = repo.ok("diff", "against=old", "format=json").dataset
    said = {
        place["task"]: one["message"]
        for one in found["diagnostics"]
        for place in one["places"]
        if one["code"] == "misleading-version"
    }
    will = {
        "lower": "will keep",
        "equal": "aborts",
        "costly": "will rerun",
        "invalid": "aborts",
        "candidate": "will keep",
        "moved-here": "aborts",
    }
    assert said.keys() == will.keys()
    assert [id for id in will if will[id] not in said[id]] == []
    assert {one["task"]: one["effect"] for one in found["diff"]}["nameless"] == "rerun"
    repo.fails("diff", "against=old", "strict=1")


def test_against_names_each_file_and_key(repo):
    repo.add({"a": named("a"), "b": named("b", SEPARATE), "gone": task(), "same": gym_task()})
    repo.ok()
    shutil.copytree(repo.out, repo.path / "old")
    shutil.rmtree(repo.src / "gone")
    repo.add({"a": named("a", "agent.timeout_sec = 1\n", **{"README.md": ""}), "new": task()})
    repo.add({"b": named("b", f"{SEPARATE}timeout_sec = 1\n", **{"tests/x": ""})})
    assert (
        diff(repo, "against=old")
        == diff(repo, "against=out")
        == [
            ("a", "rerun", None, None, ["README.md", "task.toml: agent.timeout_sec"]),
            ("b", "regrade", None, None, ["task.toml: verifier.timeout_sec", "tests/x"]),
            ("gone", "removed", None, None, []),
            ("new", "added", None, None, []),
        ]
    )
    assert repo.fails("diff", "against=absent").codes == ["no-tasks"]


def test_notes_sum_up_only_thousands_of_rows():
    def lines(number):
        tasks = [Difference(f"r{n}", "rerun", "1.0.0", "2.0.0", ["tests/"]) for n in range(number)]
        found = notes.markdown("src", Diff(tasks, "1.0.0", "2.0.0"))
        return [line for line in found if line.startswith("- ")]

    assert len(lines(999)) == 999
    assert lines(1320) == [
        "- 1,320 tasks (`r0`, `r1`, `r2`, `r3`, `r4`, ...) `1.0.0` -> `2.0.0`: `tests/`"
    ]


def test_notes_name_each_task_and_names_stay_text(repo):
    repo.declare(LOCK)
    repo.add({"t": template({"tasks.jsonl": rows(*(f"r{n}" for n in range(8)))})})
    repo.add({"dataset.toml": MANIFEST})
    repo.ok("release")
    repo.add({"t/tests/x": "", "`<b>` @x": named("x")})
    assert "8 tasks (r0, r1, r2, r3, r4, ...) 1.0.0 -> 2.0.0" in repo.ok("diff").out
    notes = repo.ok("diff", "format=markdown").out
    assert notes.startswith("## `org/set` `2.0.0`\n")
    assert [line for line in notes.splitlines() if line.startswith("- ")] == [
        *(f"- `r{n}` `1.0.0` -> `2.0.0`: `tests/`" for n in range(8)),
        "- `` `<b>` @x `` `1.0.0`",
    ]
    assert "--diff jobs/FIRST --diff jobs/SECOND" in notes
    summary = write(repo.path, {"summary": "Before\n"}) / "summary"
    repo.ok("diff", "format=github", env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert summary.read_text() == f"Before\n{notes}"


def test_status_names_every_differing_file(repo):
    repo.add({"a": task({"README.md": ""}), "t": template()})
    repo.ok()
    repo.add(
        {
            "a/README.md": "New.",
            "a/tests/test.sh": "true",
            "t/tasks.jsonl": rows("r1") + '{"task_id": "r2", "answer": "x"}',
        }
    )
    said = repo.fails("status").out
    assert "change a: README.md differs; also tests/test.sh" in said
    assert "instruction.md, solution/answer.md, solution/solve.sh, tests/.ng/task_data.json" in said


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"task.toml": "verifier.environment_mode = 'separate'"}, "add artifacts"),
        ({"task.toml": f"{SEPARATE}environment.docker_image = 'x'"}, "prebuilt"),
        ({"environment/Dockerfile": "FROM x\nWORKDIR $HOME"}, "workdir ="),
        ({"tests/.dockerignore": ".*"}, "keeps the generated .ng/"),
    ],
)
def test_a_separate_verifier_that_could_not_grade(repo, more, said):
    repo.declare("verifier_image='python:3.12-slim'")
    repo.add(
        {
            "a": gym_task(
                {"task.toml": SEPARATE, "environment/Dockerfile": "FROM x\nWORKDIR /app", **more}
            )
        }
    )
    assert said in repo.fails().err


def test_a_separate_verifier_gets_an_image_unless_it_has_its_own(repo):
    separate = {"task.toml": f"{SEPARATE}[environment]\nworkdir = '/a \"$b'"}
    own = "FROM x\nCOPY . /tests"
    repo.add({"a": gym_task(separate), "own": gym_task(separate | {"tests/Dockerfile": own})})
    assert repo.fails().codes == ["separate-verifier"]
    repo.declare("verifier_image='python:3.12-slim'")
    repo.ok()
    lines = (repo.out / "a/tests/Dockerfile").read_text().splitlines()
    assert lines[1:] == ["FROM python:3.12-slim", "COPY . /tests/", r'WORKDIR "/a \"\$b"']
    assert (repo.out / "own/tests/Dockerfile").read_text() == own
