import json

import pytest
from harbor.publisher.packager import Packager

from harbor_publisher import publish_harbor
from support import (
    FOLDER,
    TEST_SH,
    VERIFIER,
    codes,
    files,
    gym_task,
    publish,
    refusal,
    task,
    write,
)

SHIM = {
    "test.sh",
    ".ng/run_verifier.py",
    ".ng/task_data.json",
    ".ng/nemo_gym/__init__.py",
    ".ng/nemo_gym/verifiers/__init__.py",
    ".ng/nemo_gym/verifiers/files.py",
}
STEPS = {
    "task.toml": '[[steps]]\nname = "s"\n',
    "steps/s/instruction.md": "Step.",
    "steps/s/tests/test.sh": TEST_SH,
    "tests/test.sh": None,
}


@pytest.mark.parametrize(
    "content",
    [task(STEPS), task(STEPS | {"tests/verifier.py": "def"}), task({"tests/verifier.py": "def"})],
    ids=["steps", "steps and a verifier", "test.sh and a verifier"],
)
def test_tasks_that_never_get_a_shim(src, content):
    out = publish(src, {"a": content, "verifier.py": VERIFIER})
    assert files(out / "a") == files(src / "a")


def test_a_tasks_own_verifier_stays_where_it_is(src):
    more = {"tests/fixture.txt": "x", "task_data.json": '{"b": 1, "a": {"z": 1, "y": 2}}'}
    out = publish(src, {"a": gym_task(more), "verifier.py": "verify = shared"})
    assert files(out / "a/tests") == SHIM | {"verifier.py", "fixture.txt"}
    assert (out / "a/tests/.ng/nemo_gym/__init__.py").read_bytes() == b""
    data = json.loads((out / "a/tests/.ng/task_data.json").read_text())
    assert json.dumps(data) == '{"a": {"y": 2, "z": 1}, "b": 1}'


def test_the_datasets_verifier_grades_a_task_without_tests(src):
    out = publish(src, {"a": task({"tests/test.sh": None}), "verifier.py": VERIFIER})
    assert files(out / "a/tests") == SHIM | {".ng/verifier.py"}
    assert json.loads((out / "a/tests/.ng/task_data.json").read_text()) == {}


@pytest.mark.parametrize("tests", [{"tests": FOLDER}, {"tests/data.txt": ""}])
def test_a_tests_folder_without_a_grader_is_left_to_harbor(src, tests):
    write(src, {"a": task({"tests/test.sh": None, **tests}), "verifier.py": VERIFIER})
    assert "test.sh" in publish_harbor(src, src.parent / "out").harbor_check["a"]


def test_a_verifier_is_never_run(src):
    code = f"open({str(src.parent / 'ran')!r}, 'w')\nimport absent\nverify = functools.partial(f)"
    publish(src, {"a": gym_task({"tests/verifier.py": code})})
    assert not (src.parent / "ran").exists()


@pytest.mark.parametrize("code", ["\ndef verify(:", "\nreturn 1", "\ndef verify(a, a): pass"])
def test_a_syntax_error_is_refused_with_its_line(src, code):
    text = refusal(src, {"a": gym_task({"tests/verifier.py": code})})
    assert codes(text) == ["bad-verifier"]
    assert "a/tests/verifier.py:2 (task a)" in text


@pytest.mark.parametrize("keyword", ["def", "async def"])
@pytest.mark.parametrize(
    "given", ["response", "response=None", "response, /", "*, response", "*response", "**response"]
)
def test_a_response_parameter_is_refused(src, keyword, given):
    content = {"a": task({"tests/test.sh": None}), "verifier.py": f"{keyword} verify({given}): ..."}
    assert codes(refusal(src, content)) == ["verifier-response"]


def test_response_is_fine_in_other_functions(src):
    code = "def helper(response): ...\ndef verify(workspace):\n    def verify(response): ..."
    assert files(publish(src, {"a": gym_task({"tests/verifier.py": code})}) / "a/tests") > SHIM


@pytest.mark.parametrize(
    "config", ['[verifier]\nenvironment_mode = "separate"', "\n[verifier.environment]\ncpus = 1"]
)
def test_a_separate_container_is_refused_only_for_a_shim(src, config):
    publish(src, {"plain": task({"task.toml": config})})
    text = refusal(src, {"a": gym_task({"task.toml": config})})
    assert codes(text) == ["separate-verifier"]
    assert "a/task.toml:2" in text


@pytest.mark.parametrize("clash", [{"tests/.ng/x": ""}, {"tests/.ng": ""}])
def test_a_generated_path_in_the_source_is_refused(src, clash):
    assert codes(refusal(src, {"a": gym_task(clash)})) == ["path-clash"]


@pytest.mark.parametrize(
    ("file", "pattern"),
    [
        *((".gitignore", pattern) for pattern in (".*", "*.json", "*.sh", "solve.sh", ".ng/")),
        *(("tests/.harborignore", pattern) for pattern in (".*", "*.json", "*.sh", "*")),
        ("solution/.harborignore", "*.sh"),
    ],
)
def test_a_hidden_generated_file_is_refused_with_the_lines_that_cure_it(src, file, pattern):
    text = refusal(src, {"a": gym_task({file: pattern})})
    assert codes(text) == ["hidden-generated-file"]
    cure = [word for word in text.split() if word.startswith("!")]
    out = publish(src, {f"a/{file}": "\n".join([pattern, *cure])})
    packaged = {str(path.relative_to(out / "a")) for path in Packager.collect_files(out / "a")}
    assert packaged >= {"solution/solve.sh", *(f"tests/{path}" for path in SHIM)}
