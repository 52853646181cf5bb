import json

import pytest

from harbor_publisher import publish_harbor
from support import MANIFEST, TEST_SH, codes, gym_task, refusal, task, template, write

PIN = '[[tasks]]\nname = "%s"\ndigest = "sha256:' + "0" * 64 + '"\n'
NAMED = {"a": task(name="org/a")}
STEP = {"task.toml": '[[steps]]\nname = "s"\n', "steps/s/instruction.md": "Step."}
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n"
HARMLESS = {"stale-digest", "unlisted-task", "unnamed-task", "gym-overrides", "case-clash"}
HARMLESS |= {"step-without-solve", "odd-json"}


def one(more):
    return {"a": task(more)}


def verifier(code):
    return {"a": gym_task({"tests/verifier.py": code})}


def shell(value):
    row = f'{{"task_id": "r", "answer": "{value}"}}'
    return template(
        {"solution/solve.template.sh": "echo {{ answer }}{{ answer }}", "tasks.jsonl": row}
    )


def warnings(src, content):
    report = publish_harbor(write(src, content), src.parent / "out")
    assert report.ok, report.text()
    return "\n".join(report.warnings)


@pytest.mark.parametrize(
    ("content", "code", "place"),
    [
        (one({"environment/Dockerfile": None}), "no-environment", "a/task.toml:1"),
        (one({"tests/test.sh": "#!/bin/sh\ntrue\r\n"}), "crlf-script", "tests/test.sh:2"),
        (one({"solution/solve.sh": "true\r\n"}), "crlf-script", "solution/solve.sh:1"),
        (NAMED | {"dataset.toml": MANIFEST + PIN % "org/a"}, "stale-digest", "dataset.toml:5"),
        (NAMED | {"dataset.toml": MANIFEST + PIN % "x/y"}, "unlisted-task", "dataset.toml:3"),
        (NAMED | {"dataset.toml": MANIFEST}, "unlisted-task", "dataset.toml:1"),
        (one({}) | {"dataset.toml": MANIFEST}, "unnamed-task", "a/task.toml:1"),
        (NAMED | {"dataset.toml": "\n[gym.defaults]\na = 1"}, "gym-overrides", "dataset.toml:2"),
        (NAMED | {"dataset.toml": "\n[gym.tasks.a]\nb = 1"}, "gym-overrides", "dataset.toml:2"),
        (verifier("def check(): ..."), "unusable-verifier", "verifier.py:1"),
        (verifier("\ndef verify(answer): ..."), "unusable-verifier", "verifier.py:2"),
        (verifier("verify = 1\nimport nemo_gym.judge"), "missing-helper", "verifier.py:2"),
        (verifier("from nemo_gym.verifiers import verify"), "missing-helper", "verifier.py:1"),
        (one(STEP | {"steps/s/solution/x": ""}), "step-without-solve", "steps/s/solution"),
        *(
            (shell(value), "value-in-shell", "tasks.jsonl:1")
            for value in ("$x", "`", "'", '\\"', "\\\\", "\\n")
        ),
        (one({".gitignore": "*.key", "tests/a.key": ""}), "private-file", "tests/a.key"),
        (one({"environment/.env": ""}), "private-file", "environment/.env"),
        (one({"environment/data.bin": LFS}), "lfs-pointer", "environment/data.bin"),
        ({"x/a": task(), "y/A": task()}, "case-clash", "y/A/task.toml"),
        ({"x/\u00e9": task(), "y/e\u0301": task()}, "case-clash", "task.toml"),
        (NAMED | {"t": template({"task.toml": None})}, "passed-over", "src/t"),
        (NAMED | {"b": task({"task.toml": None})}, "passed-over", "src/b"),
        (NAMED | {"b": {"task.template.toml": ""}}, "passed-over", "src/b"),
        (NAMED | {"1/2/3/4/5/6/b": task()}, "passed-over", "6/b"),
        (template({"tests/x.txt": "\n{{ answer }}"}), "unrendered", "x.txt:2"),
        (template({"tests/{{answer}}.txt": ""}), "unrendered", "{{answer}}.txt"),
        (template({"task.toml": "source = '{{ answer }}'"}), "unrendered", "task.toml:1"),
        (
            one({"tasks.csv": "task_id\na", "instruction.md": "{{ q }}"}),
            "left-behind",
            "a/tasks.csv",
        ),
        *(
            (
                template({"tasks.jsonl": f'\n{{"task_id": "r", "answer": "", "x": {value}}}'}),
                "odd-json",
                "l:2",
            )
            for value in ("NaN", "-Infinity", "1e400", '1, "x": 2', '{"a": 1, "a": 1}')
        ),
        (one({"task_data.json": '{"a": NaN}'}), "odd-json", "task_data.json:1"),
        (NAMED | {"dataset.toml": "gym.defaults.num_repeats = 2"}, "gym-overrides", "toml:1"),
        (one({"Solution/solve.sh": ""}), "left-behind", "a/Solution"),
    ],
)
def test_harm_is_an_error_and_the_rest_is_a_warning(src, content, code, place):
    text = warnings(src, content) if code in HARMLESS else refusal(src, content)
    assert codes(text) == [code]
    assert place in text
    assert "help: " in text
    if code not in HARMLESS:
        silence = json.loads(text.partition("set silence=")[2])
        report = publish_harbor(src, src.parent / "out", silence=silence)
        assert report.ok and report.warnings == []


@pytest.mark.parametrize(
    "content",
    [
        one({"environment/Dockerfile": None, "task.toml": "environment.docker_image = 'x'"}),
        one({"tests/data.sh": "\r\n", ".env": "", "tests/test.sh": TEST_SH}),
        one(STEP | {"steps/s/solution/solve.sh": ""}),
        verifier("from helper import verify"),
        verifier("@fill\ndef verify(answer): ..."),
        verifier("try:\n  import nemo_gym.judge\nexcept ImportError: ...\ndef verify(a=1): ..."),
        shell("plain-words"),
        one({"solution/solve.sh": "git apply <<'E'\n-old\r\n+new\r\nE\necho 'a\r\nb'\n"}),
        one({"tests/test.sh": "python /tests/t.py", "tests/t.py": "print 'Python 2'"}),
        one({"environment/lfs.md": f"{LFS}\nThat is how a pointer looks."}),
        one({"tasks.json": "[]"}),
        NAMED | {"data": {"tasks.jsonl": "{}"}},
        template({"tests/page.html": "{{ title }}", "tasks.csv": ""}),
        NAMED | {"docs": {"instruction.md": ""}},
        NAMED | {"dataset.toml": "[gym.defaults]\nnum_repeats = 1\ntimeout_multiplier = 1.0"},
    ],
)
def test_no_false_alarm(src, content):
    assert warnings(src, content) == ""


@pytest.mark.parametrize("folder", ["solution", "wrong/x"])
def test_crlf_in_a_value_is_blamed_on_its_row(src, folder):
    row = '\n{"task_id": "r", "answer": "true\\r"}'
    content = template({f"{folder}/solve.template.sh": "{{ answer }}\r\n", "tasks.jsonl": row})
    text = refusal(src, content)
    assert codes(text) == ["crlf-script"]
    assert "tasks.jsonl:2" in text and "'answer'" in text and "solve.template.sh" not in text


def test_crlf_in_a_quoted_value_does_no_harm(src):
    row = '{"task_id": "r", "answer": "a\\r\\nb"}'
    script = {"solution/solve.template.sh": "echo {{ answer | shell }}", "tasks.jsonl": row}
    assert warnings(src, template(script)) == ""
