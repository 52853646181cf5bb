"""Files that are only copied, and the warning for one that should have been."""

import pytest

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Refused
from harbor_publisher.options import Options, SharedLayer
from harbor_publisher.pipeline.task import read_task
from harbor_publisher.source.discover import discover
from support import gym_task, rows, task, template, write

VENDORED = {
    "config.template.json": b"{}\r\n",
    "page.template.html": b"{{ answer }} {{ version }} {{ a.b",
    "logo.template.png": b"\xff\0",
    "plain.html": b"{{ answer }}",
    "{{answer}}.txt": b"",
    "data.bin": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
}


def planned(src, content, *verbatim, into=None):
    """The plan of the first task. The folder `layer` is a shared one, and so is `into`'s."""
    write(src, content)
    shared = [SharedLayer(str(src / "layer"))] if (src / "layer").exists() else []
    shared += [SharedLayer(str(src / path), place) for path, place in (into or {}).items()]
    options = Options(str(src), "", shared=tuple(shared), verbatim=verbatim)
    source = discover(options)
    return read_task(pipeline.Reader(options, source.root), next(iter(source.tasks.values())))[0]


def below(plan, folder):
    found = {path: entry for path, entry in plan.authored.items() if path.startswith(folder)}
    return {path.removeprefix(folder): entry.read(1000) for path, entry in found.items()}


@pytest.mark.parametrize("home", ["layer", "t", "t/rows/r1"])
@pytest.mark.parametrize("pattern", ["vendor/", "/environment/vendor", "environment/**"])
def test_a_vendored_tree_is_only_copied(src, home, pattern):
    plan = planned(src, {"t": template(), f"{home}/environment/vendor": VENDORED}, pattern)
    assert below(plan, "environment/vendor/") == VENDORED
    assert plan.entries["instruction.md"].data == b"Say r1.\n"
    assert plan.problems == []


def test_the_pattern_is_matched_with_the_place_in_the_task(src):
    content = {"t": template(), "lib": VENDORED, "one.template": "{{ answer }}"}
    into = {"lib": "tests/vendor", "one.template": "tests/vendor/one"}
    plan = planned(src, content, "tests/vendor/", into=into)
    assert below(plan, "tests/vendor/") == VENDORED | {"one": b"{{ answer }}"}


def test_a_task_folders_own_template_file_is_kept(src):
    content = {"a": task({"tests/v/x.template": "{{ task_id }}"}), "layer/tests/y": ""}
    assert below(planned(src, content), "tests/v/") == {"x": b"a"}
    assert below(planned(src, {}, "v/"), "tests/v/") == {"x.template": b"{{ task_id }}"}


def test_a_pattern_can_be_taken_back(src):
    content = template({"tests/v": dict.fromkeys(["a.template", "b.template"], "{{ answer }}")})
    plan = planned(src, content, "tests/v/*", "!b.template")
    assert below(plan, "tests/v/") == {"a.template": b"{{ answer }}", "b": b"r1"}


def test_the_config_is_filled_whatever_the_patterns(src):
    content = task({"task.toml": None, "task.template.toml": "source = '{{ answer }}'"})
    assert planned(src, content | {"tasks.jsonl": rows("r")}, "*").config == {"source": "r"}


def test_only_warnings_of_what_a_verbatim_file_holds_are_dropped(src):
    more = {"tests/test.sh": "\r\n", "wrong/x/solve.sh": "fi", "solution/solve.sh": "fi"}
    plan = planned(src, {"a": task(more | {"tests/.env": ""})}, "tests/", "wrong/")
    found = [(problem.code, problem.path.removeprefix(f"{src}/a/")) for problem in plan.problems]
    assert found == [("private-file", "tests/.env"), ("script-syntax", "solution/solve.sh")]


def test_an_error_stays(src):
    with pytest.raises(Refused, match="bad-verifier"):
        planned(src, {"a": gym_task({"tests/verifier.py": "def"})}, "tests/")


@pytest.mark.parametrize(("home", "warned"), [("layer", True), ("t/rows/r1", True), ("t", False)])
def test_a_file_that_is_renamed_for_nothing(src, home, warned):
    files = {"tests/config.template.json": "{}", "tests/b.template": "{{ answer }}"}
    plan = planned(src, {"t": template(), **{f"{home}/{p}": text for p, text in files.items()}})
    expected = [("renamed-file", f"{src}/{home}/tests/config.template.json")] if warned else []
    assert [(problem.code, problem.path) for problem in plan.problems] == expected
    assert "tests/config.json" in plan.entries
