"""Harbor's lint, and house rules."""

import json
import signal
import sys
from pathlib import Path

import pytest
from harbor.lint import LintRule

from harbor_publisher.base.codes import LINT_RULES
from repo import finish, wait_for
from support import LOCK, MANIFEST, identities, rig, task, template, tree, write

RULE = """#!/bin/sh
basename "$1" >>asked
grep -q canary "$1/instruction.md" || { echo "no canary in $1/instruction.md."; exit 3; }
"""
CANARY = task({"instruction.md": "Do it. canary"})


def asked(repo):
    log = repo.path / "asked"
    ids = sorted(log.read_text().splitlines()) if log.exists() else []
    log.unlink(missing_ok=True)
    return ids


def house(repo, text=RULE, command="ci/rule.sh"):
    write(repo.path, {"ci/rule.sh": text}).joinpath("ci/rule.sh").chmod(0o755)
    repo.declare(f"checks=[{command!r}]")


def test_a_house_rule_runs_again_only_for_what_changed(repo):
    house(repo)
    odd = "b $(touch x); 'y'"
    repo.add({"a": CANARY, odd: CANARY})
    repo.ok()
    assert asked(repo) == ["a", odd]
    (repo.src / "a/instruction.md").touch()
    repo.ok()
    assert asked(repo) == []
    repo.add({"a/README.md": ""})
    repo.ok()
    assert asked(repo) == ["a"]
    before = identities(repo.out)
    for text, command in ((f"{RULE}# New", "ci/rule.sh"), (f"{RULE}# New", "sh ci/rule.sh")):
        house(repo, text, command)
        found = repo.ok("format=json").dataset
        assert (found["built"], found["published"], asked(repo)) == ([], False, ["a", odd])
    assert identities(repo.out) == before
    assert not (repo.path / "x").exists()


def test_a_failure_shows_the_output_with_source_paths_and_is_not_remembered(repo):
    house(repo)
    repo.add({"a": CANARY, "t": template()})
    for ids in (["a", "r1", "r2"], ["r1", "r2"]):
        result = repo.fails()
        assert result.codes == ["check-failed"]
        assert "`ci/rule.sh` failed with status 3" in result.err
        assert result.err.count("| no canary in src/t/instruction.template.md.\n") == 1
        assert asked(repo) == ids


@pytest.mark.parametrize(
    ("script", "module", "command"),
    [
        ("ci/rule.py", "ci/lib/limit.py", "ci/rule.py"),
        ("ci/rule.py", "ci/lib/limit.py", "-m ci.rule"),
        ("rule.py", "limit.py", "rule.py"),
    ],
)
def test_a_house_rule_runs_again_when_a_module_beside_it_changes(repo, script, module, command):
    rule = """import os, sys
sys.path += ["ci/lib"]
from limit import STATUS
open("logs/asked", "a").write("x")
sys.exit(STATUS)
"""
    write(repo.path, {script: rule, module: "STATUS = 0", "logs/asked": ""})
    repo.declare(f"checks=['{sys.executable} {command}']")
    repo.add({"a": task()})
    repo.ok()
    write(repo.path, {"docs/unrelated.md": ""})
    repo.ok()
    assert (repo.path / "logs/asked").read_text() == "x"
    write(repo.path, {module: "STATUS = 1"})
    assert repo.fails().codes == ["check-failed"]


@pytest.mark.parametrize(
    "command", ["sh -c 'true && sh ci/rule.sh'", "sh -c 'cd ci && . ./rule.sh'"]
)
def test_a_house_rule_rests_on_a_script_or_a_folder_inside_a_word(repo, command):
    write(repo.path, {"ci/rule.sh": "exit 0"})
    repo.declare(f"checks=[{command!r}]")
    repo.add({"a": task()})
    repo.ok()
    write(repo.path, {"ci/rule.sh": "exit 1"})
    assert repo.fails().codes == ["check-failed"]


def test_a_release_runs_house_rules_afresh(repo):
    write(repo.path, {"ci/rule.sh": 'basename "$1" >>asked; test ! -e policy/banned'})
    repo.declare(f"{LOCK}, checks=['sh ci/rule.sh']")
    repo.add({"a": task(name="org/a")})
    repo.ok("release")
    asked(repo)
    assert (repo.built("release"), asked(repo)) == ([], ["a"])
    assert (repo.built(), asked(repo)) == ([], [])
    write(repo.path, {"policy/banned": ""})
    assert repo.fails("release").codes == repo.fails().codes == ["check-failed"]


def test_a_house_rule_can_check_where_a_task_lives(repo):
    where = '#!/bin/sh\ncase %s in src/maths/*) ;; *) echo "%s is not under src/"; exit 1;; esac'
    house(repo, where % ("$1", "$1"))
    repo.add({"maths/a": task()})
    said = repo.fails().err
    assert "on a built copy of the task" in said
    assert "| <built copy> is not under src/" in said
    assert "$DOIT_HARBOR_SOURCE" in said
    house(repo, where % ("$DOIT_HARBOR_SOURCE", "$DOIT_HARBOR_SOURCE"))
    repo.ok()
    (repo.src / "maths").rename(repo.src / "other")
    assert "| src/other/a is not under src/" in repo.fails().err


def test_a_house_rule_that_writes_never_reaches_the_output(repo):
    repo.add({"a": task()})
    repo.ok()
    house(repo, '#!/bin/sh\necho Undo! >"$1/instruction.md"')
    assert repo.fails().codes == ["check-wrote"]
    repo.declare()
    assert repo.ok().out == "src: 1 task up to date in out\n"


@pytest.mark.parametrize(
    ("command", "code"), [("absent.sh", "check-failed"), ("a && b", "bad-setting")]
)
def test_a_command_that_cannot_run(repo, command, code):
    house(repo, command=command)
    repo.add({"a": task(), "b": task()})
    assert repo.fails().codes == [code]


def test_only_the_end_of_a_house_rules_output_is_read(repo):
    """The output is a terabyte, of which all but the end is a hole."""
    script = "import os\nos.lseek(1, 1 << 40, 0)\nos.write(1, b'\\n' * 99 + b'\\xff last words')\n"
    house(repo, f"{script}exit(3)", f"{sys.executable} ci/rule.sh")
    repo.add({"a": task()})
    result = repo.fails()
    assert result.codes == ["check-failed"]
    assert "last words" in result.err


def test_what_a_house_rule_leaves_running_is_ended(repo):
    house(repo, "#!/bin/sh\nsleep 999 &")
    repo.add({"a": task()})
    repo.ok()
    wait_for(lambda: not repo.processes())


@pytest.mark.exhaustive
@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_house_rule_running(repo, number, workers):
    house(repo, "#!/bin/sh\ntrap '' INT TERM\nsleep 999 &\ntouch busy\nwait")
    repo.add({"a": task(), "b": task()})
    process = repo.start("-n", workers)
    wait_for((repo.path / "busy").exists)
    process.send_signal(number)
    assert finish(process).status != 0
    wait_for(lambda: not repo.processes())
    assert not repo.out.exists()


def test_lint_gives_what_harbor_lint_gives_at_the_sources_places(repo):
    repo.declare("lint=True, sync_digests=True")
    chosen = "[metadata.harbor.lint]\nextend-select = ['unpinned-image']\n"
    own = "[task]\nname = 'org/a'\nodd = 1\n[metadata.harbor.lint]\nignore = ['shared-verifier']"
    repo.add({"a": task({"task.toml": own, "environment/Dockerfile": "\nFROM python"})})
    repo.add({"b": task(name="org/b"), "dataset.toml": MANIFEST + chosen})
    for _ in range(2):
        found = repo.ok("format=json").dataset["diagnostics"]
        ours = sorted((d["code"], p["path"], p["line"]) for d in found for p in d["places"])
        assert ours == [
            ("shared-verifier", "src/b/task.toml", 1),
            ("unknown-config-field", "src/a/task.toml", 3),
            ("unpinned-image", "src/a/environment/Dockerfile", 2),
        ]
    harbor = repo.spawn(Path(repo.python).with_name("harbor"), "lint", "--json", "out/a", "out/b")
    assert sorted(f["rule"] for f in json.loads(harbor.communicate()[0])) == [c for c, *_ in ours]
    before = tree(repo.out / "a")
    repo.add({"dataset.toml": MANIFEST})
    repo.declare("lint=True, sync_digests=True, silence=['shared-verifier']")
    assert repo.ok().codes == ["unknown-config-field"]
    assert tree(repo.out / "a") == before
    repo.add({"dataset.toml": f"{MANIFEST}[metadata.harbor.lint]\nselect = ['nothing']"})
    assert repo.fails().codes == ["bad-lint-config"]


def test_a_harbor_without_lint_is_one_error(repo):
    repo.python = rig("harbor-0.22")
    repo.declare("lint=True")
    repo.add({"a": task(), "b": task()})
    assert repo.fails().codes == ["lint-unavailable"]


def test_the_lint_rules_are_harbors():
    assert set(LINT_RULES) == set(LintRule)
