"""A row's value reaches the task as the text that the row has, or the publish is refused."""

import json
import subprocess

import pytest

from harbor_publisher import publish_harbor
from support import codes, publish, refusal, template, write

SHELL, FILE = "value-in-shell", "value-breaks-file"


def content(name, text, value, spelling=None):
    row = f'{{"task_id": "r", "answer": "", "v": {spelling or json.dumps(value)}}}'
    return template({f"tests/{name}": text, "tasks.jsonl": row})


@pytest.mark.parametrize(
    ("name", "text", "value", "code"),
    [
        ("x.template.sh", 'echo "{{ v }}"', "$50", SHELL),
        ("x.template.sh", "echo {{ v }}", "2 * 3; echo RAN", SHELL),
        ("x.template.sh", "echo {{ v }}", "two  spaces", SHELL),
        ("x.template.sh", "x={{ v }}", "two words", SHELL),
        ("x.template.sh", '[ "$x" = {{ v }} ]', "two words", SHELL),
        ("x.template.sh", 'echo "$(echo {{ v }})"', "a; b", SHELL),
        ("x.template.sh", "cat <<E\n{{ v }}\nE\n", "$HOME", SHELL),
        ("x.template.sh", "# {{ v }}", "a\nb", SHELL),
        ("x.template.sh", 'echo "{{ v | shell }}"', "two words", SHELL),
        ("x.template", "#!/bin/bash\necho {{ v }}", "*", SHELL),
        ("Dockerfile.template", "RUN pip install {{ v }}", "numpy>=2", SHELL),
        ("x.template.json", '{"a": "{{ v }}"}', r"\frac{1}{2}", FILE),
        ("x.template.json", '{"a": "{{ v }}"}', 'x", "b": "y', FILE),
        ("x.template.json", '{"a": {{ v }}}', "word", FILE),
        *((f"x.template.{suffix}", 'a = "{{ v }}"', 'a"b', FILE) for suffix in ("py", "toml")),
        ("x.template.jsonl", '{"a": "{{ v }}"}\n{}\n', r"\beta", FILE),
        ("x.template.py", 'a = "{{ v }}"', r"\frac{1}{2}", FILE),
        ("x.template.py", 'a = f"{{ v }}"', "{b}", FILE),
        ("x.template.py", "a = {{ v }}", "1,000", FILE),
        ("x.template.py", 'a = """\n{{ v }}\n"""', r"\times", FILE),
        ("x.template.toml", 'a = "{{ v }}"', r"\theta", FILE),
        ("x.template.yaml", "a: {{ v }}", "issue #5", FILE),
        ("x.template.sh", "echo {{ v | json }}", "$50", SHELL),
        ("x.template.sh", "echo '{{ v | json }}'", "it's", SHELL),
        ("x.template.sh", 'echo "{{ v | json }}"', ["a"], SHELL),
        ("x.template.sh", "cat <<E\n[{{ v | json }}]\nE\n", r"\frac", SHELL),
        ("x.template.sh", "cat <<E\nIt is {{ v | shell }}\nE\n", "$50", SHELL),
        ("x.template.sh", "cat <<'E'\n{{ v | shell }}\nE\n", "two words", SHELL),
        ("x.template.sh", "cat <<'E'\n{{ v }}\nE\n", "a\nE\nb", SHELL),
        ("x.template.sh", "cat <<-'E'\n{{ v }}\nE\n", "a\n\tb", SHELL),
        ("x.template.sh", "python <<'E'\na = '''\n{{ v }}\n'''\nE\n", r"\frac", SHELL),
        ("x.template.sh", "# {{ v | shell }}", "a\nb", SHELL),
        ("x.template.sh", '[ "$x" = {{ v }} ]', "", SHELL),
        ("x.template.py", "a = loads('{{ v | json }}')", r"\frac", FILE),
        ("x.template.py", 'a = "{{ v | json }}"', ["a"], FILE),
        ("x.template.js", 'a = "{{ v }}"', r"\frac", FILE),
        *(("x.template.sh", "grep -qx {{ v }} file", value, SHELL) for value in ("New York", "")),
        *(("x.template.yaml", "a: {{ v }}", value, FILE) for value in ("no", "3.10", "02134", "")),
        *(
            ("x.template.yaml", "a: {{ v }}\nb: !reset []\t# c", value, FILE)
            for value in ("08901", "1e3", "True", "2020-01-01")
        ),
        ("x.template.py", "def {{ task_id }}(): return {{ v }}", "3.10", FILE),
    ],
)
def test_a_value_whose_meaning_could_change_is_refused(src, name, text, value, code):
    message = refusal(src, content(name, text, value))
    assert codes(message) == [code]
    assert "tasks.jsonl:1" in message
    assert ("| shell }}" if code == SHELL else "| json }}") in message
    silence = {code: [f"*/tests/{name.replace('.template', '')}"]}
    assert publish_harbor(src, "out", silence=silence).ok


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("x.template.sh", "x={{ v }}", "python:3.12/a-b20°C"),
        ("x.template.sh", "set -e\n{{ v }}\n", "make && make test"),
        ("x.template.json", '{"a": "{{ v }}"}', "What's 2 * (3 + $4)?"),
        ("x.template.json", '{"a": {{ v }}}', ["x", {"y": None}]),
        ("x.template.py", 'a = r"{{ v }}"  # {{ v }}', r"\frac{1}{2}"),
        ("x.template.py", "a = {{ v }}", -1.5),
        ("x.template.py", "import {{ v }}", "os.path"),
        ("x.template.py", "import os\n{{ v }}\n", "def f():\n    return '\\n'"),
        ("x.template.yaml", "a: {{ v }}", "What is 2 + 2?"),
        ("x.template.md", "{{ v }}", "$50 `x` \\frac"),
        ("x.template.sh", "cat >a <<'E'\n{{ v }}\nE\n", "It's $50,\n\tor \\frac `x`"),
        ("x.template.sh", "x={{ v }}; [ -f out{{ v }} ]", ""),
        ("x.template.js", 'a = "{{ v }}"', "It's $50"),
        ("x.template.sh", 'echo "{{ v }}" $(({{ v }}))', "2 + 2"),
        *(("x.template.yaml", "a: {{ v }}", value) for value in ("New York", "42", "-1.5", False)),
        ("x.template.yaml", "a: '{{ v }}'", "no"),
        *(("x.template.py", "check({{ v }}, 1)", value) for value in ("a_name", "-5", "1.5")),
        ("x.template.csv", '"a",{{ v }}', "O'Brien"),
        ("x.template.csv", 'a,"{{ v }}"', "Washington,\nD.C."),
        ("x.template.sql", "SELECT '{{ v }}';", "Washington, D.C."),
        ("x.template.sql", "BEGIN;\n{{ v }}\n", "SELECT 'a';"),
    ],
)
def test_a_value_that_keeps_its_meaning_passes(src, name, text, value):
    out = publish(src, content(name, text, value))
    written = value if isinstance(value, str) else json.dumps(value)
    expected = text.replace("{{ v }}", written)
    assert (out / "r/tests" / name.replace(".template", "")).read_text() == expected


@pytest.mark.parametrize(
    ("name", "text", "value", "advice"),
    [
        ("x.template.sh", "cat <<E\n{{ v }}\nE\n", "$50", "<<'EOF'"),
        ("Dockerfile.template", 'CMD ["echo", \\\n "{{ v }}"]', r"\frac", "{{ v | json }}"),
        ("Dockerfile.template", "RUN echo {{ v | shell }}", "a\nb", "a file of its own"),
        ("x.template.py", 'run("echo {{ v | shell }}")', r"\frac", "a file of its own"),
        ("compose.template.yaml", "a: {{ v | json }}", "$price", "a file of its own"),
        ("x.template.py", "a = {{ v | json }}", {"a": None}, "a .json file"),
        ("x.template.py", "a = {{ v }}", True, "a .json file"),
        ("x.template.csv", '"a",{{ v }}', "Washington, D.C.", "in double quotes"),
        ("x.template.csv", "a\n{{ v }}\n", "two\nlines", "in double quotes"),
        ("x.template.tsv", "{{ v }}", "a\tb", "in double quotes"),
        ("x.template.csv", 'a,"{{ v }}"', '5" disk', "a .json file"),
        ("x.template.csv", "a,{{ v | json }}", "two\nlines", "a .json file"),
        ("x.template.sql", "SELECT '{{ v }}';", "O'Brien", "a file of its own"),
        ("x.template.sql", "SELECT {{ v | shell }};", "O'Brien", "a file of its own"),
    ],
)
def test_where_the_usual_filter_would_not_help_the_error_says_what_does(
    src, name, text, value, advice
):
    assert advice in refusal(src, content(name, text, value))


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("x.template.sh", "echo '{{ v | json }}'", {"a": "$50"}),
        ("x.template.sh", "cat <<'E'\n{\"a\": {{ v | json }}}\nE\n", "It's $50"),
        ("x.template.sh", "cat <<E\n{{ v | json }}\nE\n", 'a "b"\n'),
        ("x.template.sh", "bash <<'E'\necho {{ v | shell }}\nE\n", "$50"),
        ("Dockerfile.template", 'CMD ["echo", {{ v | json }}]', "$50\n"),
        ("compose.template.yaml", "a: {{ v | json }}", "$50"),
        ("x.template.py", "a = {{ v | json }}", ["true", r"\frac", 1]),
        ("x.template.py", "a = loads(r'{{ v | json }}')", [None, r"\frac"]),
        ("x.template.py", "true = 1\na = {{ v | json }}", True),
        ("x.template.yaml", "a: echo {{ v | shell }}", "two words"),
        ("x.template.yaml", "a: {{ v | json }}", {"a": None}),
        ("x.template.yaml", "a: {{ v | json }}", "no"),
        ("x.template.sh", "grep -qx {{ v | shell }} file", ""),
        ("x.template.csv", "a,{{ v | json }}", "Washington, D.C."),
    ],
)
def test_a_filter_that_keeps_the_value_passes(src, name, text, value):
    assert publish_harbor(write(src, content(name, text, value)), "out").ok


@pytest.mark.parametrize(
    "how", ["{{ v }}", '"{{ v }}"', "'{{ v }}'", "{{ v | shell }}", "{{ v | json }}"]
)
def test_whatever_passes_is_printed_unchanged_by_bash(src, how):
    values = [
        "word",
        "plain words",
        "é-1.5",
        *(f"a{c}b {c}" for c in " !\"#$&'()*;<>?[\\]`{|}~\t\n"),
    ]
    passed = 0
    for value in values:
        write(src, content("x.template.sh", f"printf '%s\\n' {how}", value))
        try:
            publish_harbor(src, "out")
        except ValueError:
            continue
        passed += 1
        assert subprocess.check_output(["bash", "out/r/tests/x.sh"], text=True) == f"{value}\n"
    assert passed >= 2


@pytest.mark.parametrize("spelling", ["3.10", "1e3", "0.00001", "[1, 0.00]"])
def test_a_number_that_would_be_respelled_is_refused(src, spelling):
    message = refusal(src, content("x.template.txt", "{{ v }}", None, spelling))
    assert codes(message) == ["respelled-number"]


def test_a_number_that_stays_a_number_may_have_any_spelling(src):
    config = {"task.toml": None, "task.template.toml": 'agent.timeout_sec = "{{ v }}"'}
    out = publish(src, content("x.txt", "", None, "3.10") | config)
    assert (out / "r/task.toml").read_text() == "agent.timeout_sec = 3.1"
    assert '"v": 3.1\n' in (out / "r/tests/.ng/task_data.json").read_text()
