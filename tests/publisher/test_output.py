import json
import os
import shutil

import pytest

from harbor_publisher import PublishError, publish_harbor
from harbor_publisher.options import Options
from harbor_publisher.pipeline import clean
from support import FOLDER, MARKER, codes, names, publish, refusal, task, tree, write


@pytest.mark.parametrize("output", ["file", "parent/src", "parent", "parent/src/dist", "work"])
def test_places_that_are_refused(tmp_path, output):
    before = tree(write(tmp_path, {"parent/src/a": task(), "file": "", "work/notes": "mine"}))
    with pytest.raises(PublishError, match="bad-output"):
        publish_harbor(tmp_path / "parent/src", tmp_path / output)
    assert tree(tmp_path) == before


def test_an_empty_folder_is_taken_and_nothing_is_left_beside_it(src):
    write(src.parent, {"out": FOLDER})
    assert names(publish(src, {"a": task()})) == ["a"]
    assert names(src.parent) == ["out", "src"]


def test_a_refusal_leaves_no_parent_folder(src):
    write(src, {"a": task({"instruction.md": None})})
    assert not publish_harbor(src, src.parent / "new/out").ok
    assert names(src.parent) == ["src"]


def test_a_link_to_the_output_stays_a_link(src):
    write(src.parent, {"real": FOLDER, "out": src.parent / "real"})
    assert publish(src, {"a": task()}).is_symlink()
    assert names(src.parent / "real") == ["a"]


def test_build_products_and_leftovers_are_replaced(src):
    out = publish(src, {"a": task(), "b": task()})
    write(out, {"a/instruction.md": "edited", "a/new": "", ".DS_Store": ""})
    shutil.rmtree(src / "b")
    assert names(publish(src)) == ["a"]
    assert tree(out / "a") == tree(src / "a")


@pytest.mark.parametrize("name", [".git/HEAD", "jobs/x", "notes.md", "b/task.toml"])
def test_someones_work_is_never_removed(src, name):
    write(publish(src, {"a": task()}), {name: "mine"})
    text = refusal(src, {"b": task()})
    assert codes(text) == ["foreign-entry"]
    assert f"out/{name.split('/')[0]}" in text
    assert ("--git-dir" in text) == name.startswith(".git")


def test_format_1_of_the_marker(src):
    """Users have outputs with this marker, so it must always be read."""
    marker = {"format": 1, "entries": ["old"]}
    write(src.parent / "out", {MARKER: json.dumps(marker), "old": task()})
    out = publish(src, {"é": task()})
    assert names(out) == ["é"]
    assert json.loads((out / MARKER).read_text()) == {"format": 1, "entries": ["é"]}


@pytest.mark.parametrize("marker", ["", "[]", '{"format": 1}', '{"format": 99, "entries": ["a"]}'])
def test_a_damaged_or_newer_marker_is_refused(src, marker):
    write(publish(src, {"a": task()}), {MARKER: marker})
    assert codes(refusal(src)) == ["bad-output"]


def test_a_marker_cannot_name_a_path_outside(src):
    """Only `clean` removes by name, and only from an output that also holds someone's work."""
    marker = '{"format": 1, "entries": ["../mine"]}'
    write(src.parent, {"out": {MARKER: marker, "notes": ""}, "mine": ""})
    list(clean(Options(str(src), str(src.parent / "out")), dry_run=False))
    assert os.listdir(src.parent / "out") == ["notes"]
    assert (src.parent / "mine").exists()
    write(src.parent, {"out": {MARKER: marker}})
    (src.parent / "out/notes").unlink()
    publish(src, {"a": task()})
    assert (src.parent / "mine").exists()


def test_the_output_shares_no_file_with_the_source(src):
    out = publish(src, {"a": task()})
    assert not os.path.samefile(out / "a/instruction.md", src / "a/instruction.md")
