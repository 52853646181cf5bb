import os
from pathlib import Path

import pytest
from harbor.publisher.packager import Packager

from harbor_publisher import publish_harbor
from support import (
    FOLDER,
    MANIFEST,
    PROJECT,
    codes,
    files,
    gym_task,
    mode,
    publish,
    refusal,
    task,
    tree,
    write,
)

COVERED = {
    "README.md": "r",
    "trajectory.json": "{}",
    ".gitignore": "nothing\n",
    "environment/.hidden": b"\0\xff",
    "environment/task_data.json": "not JSON",
    "solution/solve.sh": "true",
    "steps/x/instruction.md": "x",
    "tests/a/b/c": "deep",
}
LEFTOVERS = ["__pycache__/x", "x.pyc", ".DS_Store", "x.swp", "x.swo", "x~", "dir~/x", "d.pyc/x"]


def test_exactly_the_covered_files_are_published(src):
    private = {".env": "", ".git/HEAD": "", "notes.md": "", "task_data.json": "{}", "l": Path("/")}
    leftovers = {f"{top}/{path}": "" for top in ("tests", "tests/a") for path in LEFTOVERS}
    write(src, {"a": task(COVERED | private | leftovers | {"tests/y.pyc": Path("/")})})
    out = publish(src, silence=["dropped-bytecode", "bad-trajectory", "git-failed"])
    assert files(out / "a") == set(task(COVERED))
    assert all(tree(out / "a")[path] == tree(src / "a")[path] for path in task(COVERED))


def test_empty_folders_and_permission_bits_travel(src):
    modes = {"tests/test.sh": 0o700, "instruction.md": 0o444, "tests/empty": 0o750, "tests": 0o555}
    write(src, {"a": task({"tests/empty": FOLDER})})
    for path, bits in modes.items():
        (src / "a" / path).chmod(bits)
    publish(src)
    out = publish(src)
    assert {path: mode(out / "a" / path) for path in modes} == modes


@pytest.mark.parametrize("path", ["README.md", "solution", "tests/deep/link", "task_data.json"])
@pytest.mark.parametrize("target", ["/", "/absent"])
def test_a_covered_link_is_refused_by_name(src, path, target):
    text = refusal(src, {"a": task({path: Path(target)})})
    assert codes(text) == ["link"]
    assert f"a/{path}" in text
    assert "(task a)" in text


def test_a_pipe_is_refused_by_name(src):
    os.mkfifo(write(src, {"a": task()}) / "a/tests/pipe")
    text = refusal(src)
    assert codes(text) == ["special-file"]
    assert "a/tests/pipe" in text


def test_a_task_with_no_generated_file_keeps_its_hub_digest(src):
    write(src, {"a": task(COVERED | {".gitignore": None, "tests/x.pyc": "", ".env": ""})})
    out = publish(src, silence=["dropped-bytecode", "bad-trajectory"])
    before, after = (Packager.compute_content_hash(top / "a")[0] for top in (src, out))
    assert before == after


def test_publishing_an_output_changes_nothing(tmp_path):
    silence = ["no-environment"]  # The examples get theirs from a shared layer.
    assert publish_harbor(PROJECT / "examples", tmp_path / "once", silence=silence).ok
    assert publish_harbor(tmp_path / "once", tmp_path / "twice", silence=silence).ok
    assert tree(tmp_path / "once") == tree(tmp_path / "twice")


def test_generated_modes_do_not_depend_on_the_umask(src):
    write(src, {"a": gym_task({"tests/verifier.py": None}), "verifier.py": "verify = 1"})
    write(src, {"dataset.toml": MANIFEST})
    umask = os.umask(0o077)
    try:
        out = publish(src)
    finally:
        os.umask(umask)
    generated = [out, out / "a", out / "dataset.toml", out / "a/solution/solve.sh"]
    for path in [*generated, out / "a/tests", *(out / "a/tests").rglob("*")]:
        assert mode(path) == (0o755 if path.is_dir() or path.suffix == ".sh" else 0o644), path
