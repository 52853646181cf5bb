"""Edits of TOML give the right values, and keep the rest of the text."""

import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher.base.toml_edit import value_text, with_values
from harbor_publisher.plan.config import _changes, _merged

TEXTS = [
    "",
    "# top\n\n# of a\n[a]\nb = 1 # one\n",
    "# of a\n[a.b]\nc = 1",
    "a.b.c = 1 # one\r\nc = 2\r\n",
    "a = { b = { c = 1 }, c = [1] } # one\nb = {}\n",
    "[[a]]\nb = 1\n[[a]]\nb = 2\n[a.c]\nb = 3\n[b] # one\n",
    "[a]\nb.c = '''x'''\n[[a.c]]\nb = 1\n[c.a.b]\n[c]\nb = [\n  1, # two\n]\n",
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
    result = with_values(text, dict(_changes(own, merged, ())))
    assert tomllib.loads(result) == merged
    if not other_wins:
        comments = [line.partition("#")[2] for line in result.splitlines() if "#" in line]
        assert comments == [line.partition("#")[2] for line in text.splitlines() if "#" in line]


@given(st.text())
def test_any_string_stays_text(text):
    assert tomllib.loads(f"a = {value_text(text)}") == {"a": text}
