"""Every key and digest that users store: in a lock, a passes file, the state or an image's label.

A change to any value here would bump versions, unpin images or replay paid trials. Each function
builds the exact tuples and lists that it hashes, so a caller's choice of container cannot move a
key. tests/publisher/test_stored_keys.py holds each one against a literal value.
"""

import hashlib
import json
import os
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from stat import S_IFMT, S_ISREG, S_IXUSR
from typing import Any

from ..base.toml_lines import KeyPath
from .entries import Content

_Installed = namedtuple("_Installed", "version digest knows_harborignore has_lint")
_Installed.__name__ = "Installed"  # The name is part of the text that is hashed.


def key_of(*parts: object) -> str:
    """Hash plain values. Outside this module, use it only for what no later release must match."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


# The content of a folder


def content_digest(content: Content) -> str:
    """Hash every path, mode and byte."""
    lines = sorted(
        os.fsencode(f"{path}\0{mode:o}\0{sha256}\0") for path, (mode, sha256) in content.items()
    )
    return hashlib.sha256(b"".join(lines)).hexdigest()


def git_digest(content: Content) -> str:
    """Hash what git keeps: the bytes and the executable bit of each file."""
    files = {path: (mode & S_IXUSR, sha) for path, (mode, sha) in content.items() if S_ISREG(mode)}
    return content_digest(files)


def checked_digest(content: Content) -> str:
    """Hash files and folders without the mode bits that a umask decides, which Harbor ignores."""
    modes = {path: (S_IFMT(mode) | mode & S_IXUSR, sha) for path, (mode, sha) in content.items()}
    return content_digest(modes)


# The lock


def locked_file(mode: int, content: str) -> str:
    """`content` is a file's SHA-256, or the text of task.toml."""
    return key_of(mode & S_IXUSR, content)


def locked_part(items: Mapping[str, str]) -> str:
    """`items` has the digest of each file, and the value of each TOML key, by its name."""
    return key_of(sorted(items.items()))[:16]


def locked_root(files: Content) -> str:
    """Hash the files at the top of an output that has no manifest."""
    return key_of(git_digest(files))


def locked_manifest(files: Content, text: str, synced: bool, dropped: Iterable[KeyPath]) -> str:
    """Hash the files at the top of an output, with its manifest."""
    return key_of(git_digest(files), text, synced, sorted(map(tuple, dropped)))


def release_checksum(version: str | None, root: str, lines: Iterable[str]) -> str:
    """Hash a whole release. The lock stores this in the field `seal`."""
    return key_of(version, root, sorted(lines))[:12]


# Images


def build_context(files: Content) -> str:
    return git_digest(files)[:24]


def pushed_image(repository: str, platform: str, context: str, pins: Iterable[str]) -> str:
    """Give the key of a line of the images' lock. `pins` are those of its bases, by name."""
    return key_of(repository, platform, context, list(pins))


def base_content(platform: str, context: str, parents: Iterable[tuple[str, str]]) -> str:
    """Give a local base's label. `parents` has the content and the pin of each, by name."""
    return key_of(platform, context, [(content, pin) for content, pin in parents])


def used_base(content: str, pin: str) -> str:
    return key_of((content, pin))


# What a trial can see


def seen_path(path: str, mode: int, sha256: str) -> str:
    return ascii((os.fsencode(path), mode, sha256))


def seen_setting(key: KeyPath, value: str) -> str:
    return ascii((tuple(key), value))


def seen_digest(digest: str) -> str:
    return ascii(digest)


def view(parts: Mapping[str, Iterable[str]]) -> str:
    """Hash parts of a task. Each item comes from one of the three functions above."""
    return key_of([(part, sorted(parts[part])) for part in sorted(parts)])


def oracle_view(common: str, solution: str) -> str:
    return key_of(common, solution)


def wrong_answer_view(
    common: str, settings: Iterable[tuple[KeyPath, str]], files: Iterable[str]
) -> str:
    """`settings` are the keys of [solution], in the order of task.toml."""
    return key_of(common, [(tuple(key), value) for key, value in settings] or None, sorted(files))


def example_view(
    common: str,
    settings: Iterable[tuple[KeyPath, str]],
    examples: Iterable[tuple[str, str, Iterable[str]]],
) -> str:
    """Each example has the folder of its instruction, its text and the files that it goes to.

    The mark of an executable file is in only the keys that have one, so that the others stay valid.
    """
    pasted = [(folder, text, list(files)) for folder, text, files in examples]
    has_script = any(file.endswith(".sh") for _, _, files in pasted for file in files)
    marks = ["executable"] if has_script else []
    return key_of(common, [(tuple(key), value) for key, value in settings], pasted, *marks)


def variable(name: str, value: str | None) -> str:
    return key_of(name, value)


def environment_class(modules: Mapping[str, str]) -> str:
    """`modules` has the SHA-256 of each file, by its path from the folder of dodo.py."""
    return key_of(sorted(modules.items()))


# Passes


def trial_conditions(
    environment: str,
    arguments: Mapping[str, Any],
    reward: float,
    reward_key: str | None,
    harbor: str | None,
) -> str:
    settings = [environment, dict(arguments), float(reward), reward_key, harbor]
    return json.dumps(settings, sort_keys=True)


def grade_conditions(
    python: str, reward: float, reward_key: str | None, variables: Iterable[str | None]
) -> str:
    return key_of(python, float(reward), reward_key, list(variables))


def case(conditions: str, kind: str, view: str) -> str:
    """Give the key of a trial's or a grade's result."""
    return hashlib.sha256(f"{conditions}{kind}{view}".encode()).hexdigest()[:24]


def harbor_check(harbor: Sequence[object], digest: str) -> str:
    """`digest` is a task's `checked_digest`, or the SHA-256 of a manifest."""
    return key_of(_Installed(*harbor), digest)


def lint_rules(table: object) -> str:
    return key_of("lint", table)


def lint(harbor: Sequence[object], rules: str, digest: str) -> str:
    return key_of(_Installed(*harbor), rules, digest)


def house_rule(command: str, files: Iterable[tuple[str, bool]]) -> str:
    """`files` has the SHA-256 of each file that the rule rests on, and whether it is executable."""
    return key_of(command, [(sha256, executable) for sha256, executable in files])


def house_rule_pass(rule: str, task: str, digest: str, modes: Mapping[str, int]) -> str:
    """`modes` has each mode that is not the usual one of a file, a script or a folder."""
    return key_of(rule, task, digest, *sorted(modes.items()))


# Passes in the states of 0.1 and 0.2


def old_task(content: Content) -> str:
    return git_digest(content)[:32]


def old_wrong_answer(content: Content) -> str:
    return git_digest(content)[:16]


def old_grade(
    python: str, reward: float, reward_key: str | None, task: str, wrong: Iterable[str]
) -> str:
    return key_of((python, float(reward), reward_key), task, sorted(wrong))
