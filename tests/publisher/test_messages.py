"""Messages name the true place, cause and cure."""

import pytest

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, Refused
from harbor_publisher.harbor.lint import LintTable, lint
from harbor_publisher.harbor.loader import Installed
from harbor_publisher.model.entries import content_of
from harbor_publisher.model.places import at_its_cause
from harbor_publisher.options import Options
from harbor_publisher.pipeline.task import read_task, summarize
from harbor_publisher.plan.root import plan_root
from harbor_publisher.source.discover import discover
from support import MANIFEST, MARKER, gym_task, refusal, task, template, write

PIN = '[[tasks]]\nname = "org/%s"\ndigest = "sha256:0"\n'
OTHER = '[dataset]\nname = "org/other"\n' + PIN % "b"


def plan_of(src, content):
    write(src, {"a": content})
    reader = pipeline.Reader(Options(str(src), ""), str(src))
    return read_task(reader, pipeline.TaskSource("a", str(src / "a")))[0]


def unlisted(src, more):
    """The warnings for org/b, which src/dataset.toml omits. dodo.py lies beside src."""
    write(src, {name: task(name=f"org/{name}") for name in "ab"})
    write(src.parent, {"src/dataset.toml": MANIFEST + PIN % "a", **more})
    options = Options(str(src), "", str(src.parent / "dodo.py"), sync_digests=True)
    source, built = discover(options), {}
    reader = pipeline.Reader(options, source.root)
    for id, one in source.tasks.items():
        plan, _ = read_task(reader, one)
        built[id] = summarize(plan, content_of(plan.entries), Installed(None))
    return plan_root(source, built, reader).warnings


@pytest.mark.parametrize("path", ["src/lite.toml", "src/x/dataset.toml", "sets/x/dataset.toml"])
def test_a_task_that_another_manifest_lists_is_not_unlisted(src, path):
    assert unlisted(src, {path: OTHER, "broken.toml": "["}) == []


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"out": {"dataset.toml": OTHER, MARKER: ""}},
        {"old.toml": MANIFEST + PIN % "b"},
        {"src/a/tests/dataset.toml": OTHER},
    ],
)
def test_unlisted_does_not_suggest_the_sync_that_is_on(src, more):
    [warning] = unlisted(src, more)
    assert warning.code == "unlisted-task" and warning.message.endswith(": org/b")
    assert warning.help and "sync_digests" not in warning.help


def test_a_traceback_keeps_the_whole_path_of_the_verifier(src):
    detail = 'File "/tests/verifier.py", line 3, in verify\n/tests/verifier.py /x/tests/verifier.py'
    problem = Problem("no-reward", "", "", detail=detail)
    placed = at_its_cause(problem, plan_of(src, gym_task()), "/tests", str(src.parent))
    assert placed.detail == "src/a/tests/verifier.py:3, in verify\nverifier.py /x/tests/verifier.py"


def test_lint_names_the_variable_that_is_not_set(src, monkeypatch):
    monkeypatch.delenv("NO_KEY", raising=False)
    config = "[environment.env]\na = '${NO_KEY}'\nb = '${PATH}'\nc = '${OTHER:-x}'"
    plan = plan_of(src, task({"task.toml": config, "environment/docker-compose.yaml": "{}"}))
    chosen = LintTable({"select": ["compose-privileged"]})
    with pytest.raises(Refused) as raised:
        lint(plan, str(src / "a"), chosen)
    [problem] = raised.value.problems
    assert problem.message.endswith(" without NO_KEY")
    assert "${NO_KEY:-" in problem.help


def test_a_separate_verifier_is_told_what_it_lacks(src):
    text = refusal(src, {"a": gym_task({"task.toml": "verifier.environment_mode = 'separate'"})})
    assert "a Python verifier needs verifier_image" in text


def test_a_bad_placeholder_in_the_config_has_its_line(src):
    config = {"task.toml": None, "task.template.toml": "\nsource = '''a\n{{ a.b }}'''"}
    assert "task.template.toml:3" in refusal(src, template(config))
