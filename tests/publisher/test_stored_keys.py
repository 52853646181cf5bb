"""Each stored key has the value that release 0.3 gave it. Never change a value here."""

import inspect

import pytest

from harbor_publisher.model import keys

CONTENT = {"d": (0o40775, ""), "d/é": (0o100755, "ab")}
HARBOR = ["0.26.0", "cd", True, True]
VALUES = [
    (
        keys.content_digest,
        [CONTENT],
        "9c019d9b43172fa0b4524b10cb6947c66a4157257fdbd218e23e6f26def5b265",
    ),
    (
        keys.git_digest,
        [CONTENT],
        "91882293116968a241d143adde3a26082672494f2ee774e537f3b1b0900ce8aa",
    ),
    (
        keys.checked_digest,
        [CONTENT],
        "d82f7fd8d5bbd524e7d14f7709bf78b9c4b6b50e6d60fe3ab1609c576c12897b",
    ),
    (keys.locked_file, [0o100755, "ab"], "ae3a67f1f278c544ba30eeb2"),
    (keys.locked_part, [{"b": "2", "a": "1"}], "9297efa8237ad901"),
    (keys.locked_root, [CONTENT], "93e4e7f5be7f2da00c336299"),
    (keys.locked_manifest, [CONTENT, "t", True, [["tasks", 1]]], "4896e5967ce10998a3394649"),
    (keys.release_checksum, ["1.0.0", "r", ("b", "a")], "96ecaef5b993"),
    (keys.build_context, [CONTENT], "91882293116968a241d143ad"),
    (keys.pushed_image, ["r", "linux/amd64", "c", ("p",)], "96512bca8534c1099ad41358"),
    (keys.base_content, ["linux/amd64", "c", [["b", "p"]]], "99f263617cff72a27ea0fbf5"),
    (keys.used_base, ["c", "p"], "0d92e7a3944e91666ece4025"),
    (keys.seen_path, ["é", 0o100644, "ab"], "(b'\\xc3\\xa9', 33188, 'ab')"),
    (keys.seen_setting, [["a", 0], "1"], "(('a', 0), '1')"),
    (keys.seen_digest, ["ab"], "'ab'"),
    (keys.view, [{"b": ("2", "1"), "a": ("3",)}], "16fb6ef8edf72de46c36341e"),
    (keys.oracle_view, ["c", "s"], "2b7ad84e470473275d0d466b"),
    (keys.wrong_answer_view, ["c", (), ("2", "1")], "79d701ea7bed0e522b0c5680"),
    (keys.wrong_answer_view, ["c", [[["k"], "v"]], ()], "b99e958d2e60d1c4a6f9f232"),
    (
        keys.trial_conditions,
        ["docker", {"a": 1}, 1, None, "0.26"],
        '["docker", {"a": 1}, 1.0, null, "0.26"]',
    ),
    (keys.grade_conditions, ["3.12", 1, None, ("v", None)], "10d5f397e0962e23ef5c6660"),
    (keys.example_view, ["c", [[["k"], "v"]], [["", "t", ("f",)]]], "e06f7748bf37c03fffc0e9d8"),
    (keys.example_view, ["c", [[["k"], "v"]], [["", "t", ("f.sh",)]]], "8bc264bc206886b02c8d801a"),
    (keys.variable, ["A", None], "16d1851912582e92c73411fb"),
    (keys.environment_class, [{"b.py": "2", "a.py": "1"}], "fb774d37c2d5e131d266f16d"),
    (keys.case, ["c", "nop", "v"], "c3b01ac69a1454b886a7d6d6"),
    (keys.harbor_check, [HARBOR, "d"], "34879351331de9798f10d821"),
    (keys.lint_rules, [{"ignore": ["a"]}], "42deee99546ce5701b8f7c90"),
    (keys.lint, [HARBOR, "r", "d"], "413d88fa79934d7eec41cc36"),
    (keys.house_rule, ["sh a", [["ab", True]]], "28ad4cdb1b7b8ebd30e20609"),
    (keys.house_rule_pass, ["r", "a", "d", {"y": 1, "x": 2}], "c7356d86b844f82f81a2f18b"),
    (keys.old_task, [CONTENT], "91882293116968a241d143adde3a2608"),
    (keys.old_wrong_answer, [CONTENT], "91882293116968a2"),
    (keys.old_grade, ["3.12", 1, None, "t", ("b", "a")], "90282420b14882054f5766eb"),
]


@pytest.mark.parametrize(("function", "arguments", "value"), VALUES)
def test_a_key_has_its_stored_value(function, arguments, value):
    assert function(*arguments) == value


def test_every_key_has_a_value():
    functions = {function for _, function in inspect.getmembers(keys, inspect.isfunction)}
    own = {function for function in functions if function.__module__ == keys.__name__}
    assert own - {keys.key_of} == {function for function, _, _ in VALUES}
