"""A stand-in for `harbor run`, which judges a task folder by looking at it.

It shares no code with the keys of verdicts, so it is a second opinion on what a trial can see.
"""

import hashlib
import json
import os
import tomllib
from contextlib import suppress
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from stat import S_ISDIR, S_ISGID, S_IWGRP

TESTS = str(Path(__file__).parent)
INSTALL = f"""
import sys; sys.path.append({TESTS!r})
import quick_trials; quick_trials.install()
"""
"""For dodo.py. Each trial then adds a line to the file that $JUDGED names: see `judged`."""
TRIALS = "Trials('no_such:Environment'%s)"
"""Were the stand-in not installed, Harbor would start nothing."""
RULE = """cd "$1"
listing=$(find . -printf '%p %m\\n' -type f -exec cksum {} + | sort | cksum)
echo "rule ${1##*/} ${1##*/} $listing" >>"$JUDGED"
! find . -type f -perm -4000 | grep .
"""
"""A house rule that forbids setuid files, and notes what it saw as a trial does."""
SCRATCHING = """import pathlib

def verify(workspace):
    (pathlib.Path(__file__).parent / "scratch/log").write_text("")
    answer = workspace / "answer.md"
    return answer.exists() and answer.read_text().strip() == "42"
"""
"""A verifier that needs the folder tests/scratch/."""
_LOCAL_IMAGES = {}
_LABELS = {}


def judged(log):
    """The judge, the task and all that was seen, of each verdict since the last call."""
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(tuple(line.split(" ", 2)) for line in lines)


def install():
    from harbor_publisher.harbor.job import Job

    Job._launch = _launch
    with suppress(ImportError):  # An earlier release has no images.
        from harbor_publisher.images.engine import Engine

        Engine._run = _engine


def _engine(engine, *arguments):
    """It has no image at first, and notes what each is built from."""
    option = dict(pairwise(arguments))
    if "--metadata-file" in option:
        digest = {"containerimage.digest": f"sha256:{os.urandom(32).hex()}"}
        Path(option["--metadata-file"]).write_text(json.dumps(digest))
    elif "--tag" in option:
        dockerfile, context = Path(option["--file"]).read_bytes(), sorted(_content(arguments[-1]))
        _LOCAL_IMAGES[option["--tag"]] = dockerfile, context
        _LABELS[option["--tag"]] = option["--label"].partition("=")[2]
    elif option.get("--format", "").startswith("platform="):
        return 0, "platform=linux/amd64"
    elif option.get("--format", "").startswith("label=") and arguments[-1] in _LABELS:
        return 0, f"label={_LABELS[arguments[-1]]}"
    return 0, ""


def _content(folder, prefix=""):
    for entry in list(os.scandir(folder)):
        data = b"" if entry.is_dir() else Path(entry).read_bytes()
        yield prefix + entry.name, entry.stat().st_mode, data
        if entry.is_dir():
            yield from _content(entry, f"{prefix}{entry.name}/")


def _launch(job, arguments, log, tick):
    option = dict(pairwise(arguments))
    agent, harbor = option["--agent"], metadata.version("harbor")
    for link in sorted(Path(option["--path"]).iterdir()):
        folder = link.resolve()
        config = tomllib.loads((folder / "task.toml").read_text())
        steps = [step["name"] for step in config.get("steps", [])]
        files, settings = _visible(folder, config, agent)
        seen = json.dumps([harbor, sorted(map(ascii, files.items())), settings], sort_keys=True)
        with open(os.environ["JUDGED"], "a") as file:
            print(agent, folder.name, hashlib.sha256(seen.encode()).hexdigest(), file=file)
        verdict = {"verifier_result": {"rewards": {"reward": _reward(files, agent)}}}
        result = {
            "config": {"task": {"path": str(link)}},
            "step_results": [{"step_name": name, **verdict} for name in steps],
            **verdict,
        }
        trial = Path(option["--jobs-dir"], option["--job-name"], link.name)
        trial.mkdir(parents=True)
        (trial / "result.json").write_text(json.dumps(result, ensure_ascii=False))
    return True


def _visible(folder, config, agent):
    """The mode and bytes of each path that the trial can see, and the settings that it can."""
    files = {
        path: (mode & ~(S_IWGRP | S_ISGID if S_ISDIR(mode) else S_IWGRP), data)
        for path, mode, data in _content(folder)
    }
    del files["task.toml"]
    settings = config | {"task": config.get("task", {}).get("name")}
    if files.get("environment/Dockerfile", (0, b""))[1].startswith(b"FROM base\n"):
        settings["images"] = ascii(sorted(_LOCAL_IMAGES.items()))
    if "${LEVEL" in ascii(config.get("environment")):
        settings["LEVEL"] = os.environ.get("LEVEL")
    if "environment/docker-compose.yaml" in files:
        return files, settings  # It can mount any part of the task.
    unseen = {"README.md", "metadata"} | ({"solution"} if agent == "nop" else set())
    return (
        {path: seen for path, seen in files.items() if path.split("/")[0] not in unseen},
        {key: value for key, value in settings.items() if key not in unseen},
    )


def _reward(files, agent):
    """Any work passes that does not say "wrong", unless the tests lack the folder that they use."""
    tests = b"".join(data for path, (_, data) in files.items() if path.startswith("tests/"))
    if agent == "nop" or (b"scratch/" in tests and "tests/scratch" not in files):
        return 0
    return int(b"wrong" not in files.get("solution/answer.md", (0, b""))[1])
