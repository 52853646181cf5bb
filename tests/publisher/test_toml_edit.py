"""Edits of TOML give the right values, and keep the rest of the text."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher.base import toml_edit
from harbor_publisher.base.problems import Refused
from harbor_publisher.base.toml_edit import changes_between, value_text, with_values
from harbor_publisher.plan.config import _merged

TEXTS = [
    "",
    "# top\n\n# of a\n[a]\nb = 1 # one\n",
    "# of a\n[a.b]\nc = 1",
    "a.b.c = 1 # one\r\nc = 2\r\n",
    "a = { b = { c = 1 }, c = [1] } # one\nb = {}\n",
    "[[a]]\nb = 1\n[[a]]\nb = 2\n[a.c]\nb = 3\n[b] # one\n",
    "[a]\nb.c = '''x'''\n[[a.c]]\nb = 1\n[c.a.b]\n[c]\nb = [\n  1, # two\n]\n",
    'a = { c = 1, a.c = "s", a.b.b = 2 } # one\r\n',
    "a.b = { a.a = 1, b = 2, a.b.c = 3, a.b.a = 4 }\n",
]
KEYS = st.sampled_from(["a", "b", "c", "d e"])
VALUES = st.recursive(
    st.integers() | st.booleans() | st.text(max_size=4) | st.floats(allow_nan=False) | st.dates(),
    lambda inner: st.dictionaries(KEYS, inner, max_size=3) | st.lists(inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from(TEXTS), st.dictionaries(KEYS, VALUES, max_size=3), st.booleans())
def test_a_merge_is_written_into_the_text(text, other, other_wins):
    own = tomllib.loads(text)
    merged = _merged(own, other) if other_wins else _merged(other, own)
    result = with_values(text, dict(changes_between(own, merged, ())))
    assert tomllib.loads(result) == merged
    if not other_wins:
        comments = [line.partition("#")[2] for line in result.splitlines() if "#" in line]
        assert comments == [line.partition("#")[2] for line in text.splitlines() if "#" in line]


@pytest.mark.parametrize("end", ["", "\n", "  # why\r\n"])
def test_dotted_keys_in_an_inline_table(end):
    text = f'# top\nmetadata = {{ z = "#", a.c = "s", a.b.b = 2 }}{end}'
    result = with_values(text, {("metadata", "a", "c"): 1, ("metadata", "a", "b"): 0})
    assert result == f'# top\nmetadata = {{ z = "#", a = {{ c = 1, b = 0 }} }}{end}'


@pytest.mark.parametrize("wrong", ["a = ", "a = true\n", "a = 1.0\n", "a = 1\nb = 2\n"])
def test_a_wrong_result_is_an_error_at_the_file(monkeypatch, wrong):
    monkeypatch.setattr(toml_edit, "_with_new_keys", lambda *_: wrong)
    with pytest.raises(Refused) as raised:
        with_values("", {("a",): 1}, "/task.toml")
    [problem] = raised.value.problems
    assert (problem.code, problem.path) == ("bad-toml", "/task.toml")
    assert problem.message.startswith("a cannot be changed")


def test_a_key_below_a_number_is_an_error():
    with pytest.raises(Refused, match=r"a\.b cannot be changed"):
        with_values("a = 1\n", {("a", "b"): 1})


@pytest.mark.parametrize(
    ("text", "path", "result"),
    [
        ("a.b = 1\nc = nan\n", ("a", "b"), "c = nan\n"),
        ("[a]\nb = 1\n", ("a", "b"), "[a]\n"),
        ("[[a]]\nb = 1\n", ("a", 0), ""),
    ],
)
def test_the_last_entry_can_be_removed(text, path, result):
    assert with_values(text, {path: None}) == result


@given(st.text())
def test_any_string_stays_text(text):
    assert tomllib.loads(f"a = {value_text(text)}") == {"a": text}
