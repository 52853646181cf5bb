"""sync_digests and extra_files."""

import hashlib
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

import pytest
from harbor.publisher.packager import Packager
from hypothesis import given, settings
from hypothesis import strategies as st

from harbor_publisher import pipeline
from harbor_publisher.model.write import write_folder
from harbor_publisher.options import Options
from harbor_publisher.pipeline.task import read_task, summarize
from repo import before_commit
from support import MANIFEST, codes, gym_task, names, refusal, task, template, write

ZERO = "sha256:" + "0" * 64
PINNED = f"""# The set
[dataset]
name = "org/set"

[[tasks]] # ours
name = "org/a"
digest = "{ZERO}" # pinned

[[files]]
path = "metric.py"

# Somebody else's
[[tasks]]
name = "other/x"
digest = "{ZERO}"

[[tasks]]
name = "org/gone"
digest = "{ZERO}"
"""
PATHS = [
    *("README.md", "trajectory.json", "tests/a.log", "tests/a/b.log", "tests/a-b", "tests/é"),
    *("environment/.x", "environment/a/b", "solution/Z", "steps/s/tests/a.log", "tests/.gitignore"),
]
PATTERNS = [
    *("*.log", "!a.log", "a/", "!a/b.log", "/README.md", "tests/a", "**/b", "é", "# a", "", "a*"),
    *(".*", "[A-Z]", "environment/", "!environment/.x", "a.log ", "b.log\r", "!/a", "*"),
]
IGNORE_FILES = [".gitignore", "tests/.harborignore", "tests/a/.harborignore"]


def digest(folder):
    return f"sha256:{Packager.compute_content_hash(folder)[0]}"


@pytest.mark.exhaustive
@settings(max_examples=300)
@given(
    st.sets(st.sampled_from(PATHS)),
    st.dictionaries(st.sampled_from(IGNORE_FILES), st.lists(st.sampled_from(PATTERNS), max_size=4)),
)
def test_our_digest_is_harbors(paths, ignores):
    content = {path: path for path in paths} | {f: "\n".join(p) for f, p in ignores.items()}
    with tempfile.TemporaryDirectory() as top:
        source = pipeline.TaskSource("a", str(write(f"{top}/a", task(content))))
        plan, _ = read_task(pipeline.Reader(Options(top, ""), top), source)
        written = write_folder(plan.entries, f"{top}/out")
        ours = summarize(plan, written, pipeline.installed()).hub_digest
        assert f"sha256:{ours}" == digest(Path(top, "out"))


def test_entries_are_refreshed_and_never_dropped(repo):
    repo.declare("sync_digests=True")
    repo.add({"a": gym_task(name="org/a"), "dataset.toml": PINNED, "metric.py": "m"})
    for answer in ("1", "2"):
        repo.add({"a/solution/answer.md": answer, "metric.py": answer})
        assert repo.ok().codes == ["orphan-pin"]
        file = f'"metric.py"\ndigest = "sha256:{hashlib.sha256(answer.encode()).hexdigest()}"'
        wanted = PINNED.replace(ZERO, digest(repo.out / "a"), 1).replace('"metric.py"', file)
        assert (repo.out / "dataset.toml").read_text() == wanted
    assert (repo.src / "dataset.toml").read_text() == PINNED


@pytest.mark.exhaustive
@pytest.mark.parametrize("manifest", [MANIFEST, f"tasks = []\n{MANIFEST}".replace("\n", "\r\n")])
def test_every_named_task_is_listed_and_harbor_sync_changes_no_digest(repo, manifest):
    repo.declare("sync_digests=True")
    ignoring = gym_task({"tests/.harborignore": "*.log", "tests/x.log": ""}, "org/a")
    files = '[[files]]\npath = "metric.py"\n'
    repo.add({"a": ignoring, "t": template(), "dataset.toml": manifest + files, "metric.py": ""})
    assert repo.ok().err == ""
    ours = tomllib.loads((repo.out / "dataset.toml").read_text())
    assert [entry["name"] for entry in ours["tasks"]] == ["org/a", "org/r1", "org/r2"]
    said = repo.run(Path(repo.python).with_name("harbor"), "sync", "out").out
    theirs = tomllib.loads((repo.out / "dataset.toml").read_text())
    assert (theirs["tasks"], theirs["files"]) == (ours["tasks"], ours["files"]), said
    assert repo.built() == []


@pytest.mark.parametrize("also", [{}, {"b": task(name="org/b")}])
def test_a_root_file_that_changes_after_the_gate_is_not_published(repo, also):
    repo.add({"a": task(name="org/a"), "dataset.toml": PINNED, "metric.py": "1"})
    repo.ok()
    repo.add({"metric.py": "2", **also})
    repo.declare(
        f"sync_digests={bool(also)}", before_commit("open('src/metric.py', 'w').write('3')")
    )
    assert "changed-while-read" in repo.fails().codes


@pytest.mark.parametrize("line", [b"build\\", b"!", b"[z-a]", b"caf\xe9"])
def test_a_gitignore_that_harbor_cannot_parse(src, line):
    text = refusal(src, {"a": task({".gitignore": b"ok\n" + line})})
    assert codes(text) == ["bad-ignore-file"]
    assert "a/.gitignore:2" in text
    with pytest.raises((ValueError, re.error)):
        digest(src / "a")


def test_extra_files_come_change_and_go(repo):
    repo.declare("extra_files=['README.md', 'LICENSE']")
    repo.add({"a": task(), "README.md": "old"})
    assert repo.fails().codes == ["bad-root-file"]
    for text in ("old", "new"):
        repo.add({"README.md": text, "LICENSE": ""})
        assert repo.built() == []
        assert (repo.out / "README.md").read_text() == text
    repo.declare()
    shutil.move(repo.src / "README.md", repo.path)
    repo.ok()
    assert names(repo.out) == ["a"]


def test_a_manifest_with_many_faults_gives_a_short_line(repo):
    entries = "".join(f"[[tasks]]\nname = 'org/t{n}'\n" for n in range(100))
    repo.add({"a": task(name="org/t0"), "dataset.toml": MANIFEST + entries})
    message = repo.fails().err.splitlines()[0]
    assert message.startswith("error[harbor-refused]") and message.endswith("and 95 more")
