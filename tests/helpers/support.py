"""Helpers that write datasets and look at what was published."""

import hashlib
import os
import re
import shutil
import stat
import time
from pathlib import Path

import pytest

from harbor_publisher import PublishError, publish_harbor
from harbor_publisher.base.filesystem import clock_tick_ns

PROJECT = Path(__file__).parents[2]
MARKER = ".harbor-publish.json"
MANIFEST = '[dataset]\nname = "org/set"\n'
LOCK = "lock='harbor.lock', trials=Trials(on='request')"
"""Settings for a release that plays no trial."""
TEST_SH = "#!/bin/sh\necho 1 >/logs/verifier/reward.txt\n"
VERIFIER = """from nemo_gym.verifiers.files import read_text

def verify(workspace, task_data):
    return read_text(workspace, "answer.md") == task_data.get("answer", "42")
"""
FOLDER = object()


def write(folder, files):
    """Write `files` below `folder`.

    Each value is text, bytes, FOLDER, a Path to link to, a dict of more files, or None to skip it.
    """
    for name, content in files.items():
        path = Path(folder, name)
        if content is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            write(path, content)
        elif content is FOLDER:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def task(more=(), name=None):
    """Return the files of a plain Harbor task, which gets no generated file and no warning."""
    return {
        "task.toml": f'[task]\nname = "{name}"\n' if name else "",
        "instruction.md": "Do it.\n",
        "environment/Dockerfile": "FROM scratch\n",
        "tests/test.sh": TEST_SH,
        **dict(more),
    }


def gym_task(more=(), name=None):
    """Return the files of a task with a Python verifier and an answer."""
    files = {"tests/test.sh": None, "tests/verifier.py": VERIFIER, "solution/answer.md": "42\n"}
    return task(files | dict(more), name)


def rows(*ids):
    return "".join(f'{{"task_id": "{id}", "answer": "{id}"}}\n' for id in ids)


def template(more=()):
    files = {
        "instruction.md": None,
        "instruction.template.md": "Say {{ answer }}.\n",
        "solution/answer.md": None,
        "solution/answer.template.md": "{{ answer }}\n",
        "tasks.jsonl": rows("r1", "r2"),
    }
    return gym_task(files | dict(more), "org/template")


def tree(folder):
    """Map each path to its mode and bytes. Return None if the folder does not exist."""
    if not os.path.lexists(folder):
        return None
    found = {}
    for path in [Path(folder), *Path(folder).rglob("*")]:
        mode = path.lstat().st_mode
        data = path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(folder))] = mode, data
    return found


def files(folder):
    return {path for path, (_, data) in tree(folder).items() if data is not None}


def digests(folder):
    """Map each file to what git keeps of it: whether it is executable, and its SHA-256."""
    return {
        path: f"{'x' if mode & stat.S_IXUSR else '-'} {hashlib.sha256(data).hexdigest()}"
        for path, (mode, data) in sorted(tree(folder).items())
        if data is not None
    }


def names(folder):
    return sorted(set(os.listdir(folder)) - {MARKER})


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def identities(folder):
    """Map each file to a value that changes when it is written again, even with the same bytes."""
    stats = {path: (folder / path).lstat() for path in files(folder)}
    return {path: (status.st_ino, status.st_mtime_ns) for path, status in stats.items()}


def edit_unseen(path, data):
    """Write `data`, and put the mtime back."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def let_the_clock_tick():
    """Wait until a build can trust the stats of the files that were just written.

    Without the wait, a fast machine reads those files again in the next build, and a slow one does
    not. Call this before a build if the test depends on what the next one reads.
    """
    time.sleep(2 * clock_tick_ns(time.time_ns()) / 1e9)


def publish(source, content=(), silence=()):
    """Publish through the Python interface; return the output."""
    output = source.parent / "out"
    report = publish_harbor(write(source, dict(content)), output, silence=silence)
    assert report.ok, report.text()
    return output


def refusal(source, content=()):
    """Return the message of a publish that must fail and change nothing."""
    write(source, dict(content))
    before = tree(source.parent)
    with pytest.raises(PublishError) as raised:
        publish_harbor(source, source.parent / "out")
    assert tree(source.parent) == before
    return str(raised.value)


def codes(text):
    return re.findall(r"^(?:error|warning)\[([a-z-]+)\]", text, re.MULTILINE)


def rig(name, program="python"):
    path = PROJECT / ".venv/rigs" / name / "bin" / program
    if not path.exists():
        pytest.skip(f"needs {name}: run `scripts/dev scripts/rigs`")
    return str(path)


def needs(program, package=None):
    reason = f"needs {program}: install {package or program}"
    return pytest.mark.skipif(not shutil.which(program), reason=reason)


needs_bwrap = needs("bwrap", "bubblewrap")
