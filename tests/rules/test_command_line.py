"""Whose a variable is, and the help for what people type."""

from pathlib import Path

import pytest

from support import task, template, write
from trial_rig import played, pretend, solved

NEW = ["reuse", "repeat", "environment", "shard", "passes"]


def test_an_unknown_variable_is_an_error_before_any_work(repo):
    generator = "def task_make():  # get_var('dry_run')\n    return {'actions': ['touch made']}"
    pretend(repo, more="after=['make']", code=generator)
    repo.add(solved("a"))
    result = repo.fails("publish", "dry_run=1", "trials=0")
    assert "nothing reads the variable dry_run=" in result.err
    assert "nothing reads the variable trials=" in result.err
    assert played(repo) == []
    assert not (repo.path / "made").exists()
    assert not (repo.path / ".out.publish").exists()


@pytest.mark.parametrize(
    "script",
    [
        "import doit\ntarget_variable = 1",
        "import doit\nprint(widget_var('only'), 'see get_var(\"only\") \\d')",
        "def get_var(name): ...\nget_var('only')",
        "from doit import get_var('only'",
    ],
)
def test_only_doits_own_get_var_counts(repo, script):
    repo.add({"a": task(), "b": task(), "../script.py": script})
    assert repo.fails("publish", "dry_run=1").err.startswith("error[bad-variable]")
    assert repo.built("check", "only=a") == ["a"]


@pytest.mark.parametrize(
    "given",
    ["reuse=a", "repeat=2", "environment=x", "shard=1/2", "passes=p", "against=x", "workspace=x"],
)
def test_a_variable_that_no_command_of_the_run_takes(repo, given):
    repo.add({"a": task()})
    assert f"takes {given.partition('=')[0]}=" in repo.fails("check", given).err


@pytest.mark.parametrize("given", ["repeat=0", "repeat=x", "shard=0/2", "shard=3/2", "shard=1"])
def test_a_wrong_value(repo, given):
    pretend(repo)
    repo.add(solved("a"))
    assert f"{given} is no value" in repo.fails("trial", given).err
    assert played(repo) == []


@pytest.mark.parametrize(
    "code",
    [
        'get_var("mode")  # "all" or "only"',
        '"""only"""\nget_var("mode", "only")',
        'is_short = get_var("mode") == "only"',
    ],
)
def test_only_stays_ours_where_the_code_does_not_read_it(repo, code):
    repo.declare(more=f"from doit import get_var\n{code}")
    repo.add({"a": task(), "b": task()})
    assert repo.built("check", "only=a", "mode=x") == ["a"]


@pytest.mark.parametrize(
    "code",
    [
        "import doit\n" + "\n".join(f"doit.get_var({name!r})" for name in NEW),
        "import tools.late",
        "def task_own():\n    import tools.late\n    return {'actions': None}",
        "def action():\n    import beside",
    ],
)
def test_a_variable_that_the_users_code_reads_stays_theirs(repo, code):
    reads = "\ufeffimport doit\r\n" + "".join(f"doit.get_var(name={name!r})\r\n" for name in NEW)
    write(repo.path, {"beside.py" if "beside" in code else "tools/late.py": reads})
    repo.declare(more=code)
    repo.add({"a": task()})
    assert repo.built("publish", *(f"{name}=theirs" for name in NEW)) == ["a"]


def test_a_computed_name_and_an_unrelated_string_take_no_variable_from_us(repo):
    pretend(repo, code="import doit\nread = lambda name: doit.get_var(name)\ninto = 'environment'")
    repo.add(solved("a"))
    repo.ok("trial")
    assert repo.ok("trial", "environment=other", "format=json").dataset["played"] == ["a"]


def test_a_preview_says_so_if_only_is_the_users(repo):
    repo.declare(more="import doit\ndoit.get_var('only')")
    assert "your own code reads only=" in repo.fails("preview", "only=a").err


def test_a_task_named_preview_stays_the_users(repo):
    repo.declare(more="def task_preview():\n    return {'actions': ['touch theirs']}")
    repo.ok("preview")
    assert (repo.path / "theirs").exists()


@pytest.mark.parametrize(
    ("command", "own"),
    [
        ("publish", "repeat environment passes"),
        ("trial", "only against repeat environment shard passes"),
        ("release", "reuse repeat environment passes"),
        ("preview", "only"),
    ],
)
def test_help_lists_a_commands_variables(repo, command, own):
    lines = repo.ok("help", command).out.splitlines()
    assert repo.ok(command, "--help").out.splitlines() == lines
    listed = [line.split("=")[0].strip() for line in lines if line.startswith("  ")]
    assert listed == [
        *own.split(),
        "strict",
        "format",
        *["source"] * (command != "release"),
        "output",
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("check hello", "only=hello,"),
        ("check src/hello/", "only=src/hello/,"),
        ("check src/t/", "only=src/t/,"),
        ("publish --strict", "strict=1\n"),
        ("publish --strict check", "strict=1\n"),
        ("publish --format=json", "format=json\n"),
        ("publish --format json", "format=json\n"),
        ("check --only hello", "only=hello\n"),
    ],
)
def test_what_people_type_is_pointed_to_the_variable(repo, typed, meant):
    repo.add({"hello": task(), "t": template()})
    assert f"write {meant}" in repo.fails(*typed.split()).err


def test_info_groups_many_files_by_where_they_come_from(repo):
    repo.declare("shared=[Shared('shared')]")
    vendored = {f"environment/vendor/{n % 7}/{n}.py": "" for n in range(150)}
    repo.add({"a": task({"environment/Dockerfile": None, **vendored})})
    write(repo.path / "shared", {f"environment/vendor/{n % 7}/{n}.c": "" for n in range(150)})
    said = repo.doit("info", "stage:src/a").out
    assert len(said.splitlines()) < 25
    assert "environment/vendor/ (150 files)" in said
    for origin in ("src/a/environment/vendor", "shared/environment/vendor", "src/a/tests/test.sh"):
        assert origin in said
    repo.add({"a/task.toml": "["})
    assert len(repo.doit("info", "stage:src/a").out.splitlines()) < 25


@pytest.mark.parametrize("target", ["../../rows.csv", "absent"])
def test_a_link_that_is_named_like_rows_is_no_change(repo, target):
    repo.add({"a": task({"tasks.csv": Path(target)}), "../rows.csv": ""})
    assert "changed-while-read" not in repo.ok().codes
    assert repo.built() == []
