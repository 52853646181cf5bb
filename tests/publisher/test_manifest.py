import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher import publish_harbor, strip_gym_table
from support import MANIFEST, codes, names, publish, refusal, task, write

# Each piece is a text, and whether it stays.
ROOT_KEYS = [
    ("title = 'x' # gym\n", True),
    ("gymnast = 1\n", True),
    ('text = """\n[gym]\ngym = 1 \\"""\n"""\n', True),
    ("other.gym = 1\n", True),
    ("# about the keys\n", True),
    ("\n", True),
    ("gym.a = 1 # why\n", False),
    ("  'gym' . \"b\" = [\n  1, # ]\n\n  [2],\n]\n", False),
    ('"\\u0067ym".c = { d = "}" }\n', False),
]
TABLES = [
    ('# above dataset\n[dataset]\nname = "o/n"\ngym = 1\n\n', True),
    ("[[tasks]]\nname = 'o/a'\n", True),
    ("# one\n# two\n[[tasks]] # [gym]\nname = '''\n[gym]\n'''\n", True),
    ("[other2.gym]\nx = nan\n", True),
    ('["gym.x"]\n', True),
    ("[gym.x]\n# inside\ny = '''\n[dataset]\n'''\n\n", False),
    ('[[ "gym" . list ]]\nz = [\n[1]\n]\n', False),
    ("[[gym.list]]\n", False),
]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(ROOT_KEYS), unique=True),
    st.lists(st.sampled_from(TABLES), unique=True),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_strip_keeps_every_other_byte(keys, tables, line_end):
    pieces = [(text.replace("\n", line_end), stays) for text, stays in keys + tables]
    source = "".join(text for text, _ in pieces)
    assert strip_gym_table(source) == "".join(text for text, stays in pieces if stays)


@pytest.mark.parametrize(
    "source", [f"gym = {{ a = 1 }}\n{MANIFEST}", f"{MANIFEST}[gym]\na = 1", f"\ufeff{MANIFEST}"]
)
def test_the_published_manifest(src, source):
    out = publish(src, {"a": task(), "dataset.toml": source})
    assert (out / "dataset.toml").read_bytes() == MANIFEST.encode()


def test_only_gym_gives_no_manifest_and_a_note(src):
    write(src, {"a": task(), "dataset.toml": "# c\n[gym]\na = 1\n"})
    report = publish_harbor(src, src.parent / "out")
    assert names(report.output) == ["a"]
    assert "no manifest" in report.dataset_toml_note
    assert report.dataset_toml_note in report.text()


@pytest.mark.parametrize("text", ["x = 1", "[dataset]", "dataset.name = 'x'", "dataset.name = 1"])
def test_a_manifest_needs_a_harbor_name(src, text):
    assert codes(refusal(src, {"a": task(), "dataset.toml": text})) == ["bad-manifest"]


def test_bad_toml_is_refused_with_its_line(src):
    assert "dataset.toml:3" in refusal(src, {"a": task(), "dataset.toml": f"{MANIFEST}oops\n"})


def test_listed_files_are_published(src):
    manifest = f'{MANIFEST}[[files]]\npath = "metric.py"\n'
    out = publish(src, {"a": task(), "dataset.toml": manifest, "metric.py": "m", "README.md": ""})
    assert names(out) == ["a", "dataset.toml", "metric.py"]


@pytest.mark.parametrize("name", ["absent.py", "link.py", "a", "../outside", "task.toml"])
def test_a_listed_file_that_cannot_be_published_is_refused(src, name):
    manifest = f'{MANIFEST}[[files]]\npath = "{name}"\n'
    content = {"a": task(), "dataset.toml": manifest, "link.py": src / "dataset.toml"}
    text = refusal(src, content | {"../outside": ""})
    assert codes(text) == ["bad-root-file"]
    assert "dataset.toml:3" in text
