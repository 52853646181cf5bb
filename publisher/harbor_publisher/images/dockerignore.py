"""The patterns of a .dockerignore, whose rules differ from those of a .gitignore."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

# A class may lack its closing bracket, so that a line of `[` is scanned only once.
_TOKEN = re.compile(r"\*\*/?|[*?]|\[(?:\\.|[^\]\\])*+\]?|\\.?|[^*?[\\]+", re.DOTALL)
_CLASS = re.compile(r"\[(\^?+)((?:\\.|[^\]\\])++)\]", re.DOTALL)
_RANGE = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)
_ANYTHING, _FOLDERS = "**", "**/"


class Pattern(NamedTuple):
    tokens: list[str]

    def ends(self, path: str) -> set[int]:
        """Return the length of `path` if it matches, and of each folder above it that does."""
        # All positions that the tokens so far can reach are kept, so nothing is tried twice.
        places = {0}
        for token in self.tokens:
            if not (places := _after(token, path, places)):
                break
        return {at for at in places if at and path[at : at + 1] in ("", "/")}


class DockerRules(NamedTuple):
    """The last line that matches a path, or a folder above it, decides.

    BuildKit differs from Docker's older builder and Podman in one thing: it forgets a line that
    matches a folder but does not change whether that is hidden. So `**/*.py` and then `!src`
    hides `src/a.py`.
    """

    lines: list[tuple[Pattern, bool]]
    """Each pattern, and whether it hides what it matches or brings it back."""

    def excludes(self, path: str) -> bool:
        """Return whether every builder leaves this path of the context out."""
        return all(self._is_hidden(path))

    def may_exclude(self, path: str) -> bool:
        """Return whether any builder leaves this path out."""
        return any(self._is_hidden(path))

    def _is_hidden(self, path: str) -> tuple[bool, bool]:
        """Return the older builder's answer, and then BuildKit's."""
        text = path.rstrip("/")
        matches = [(ends, hides) for line, hides in self.lines if (ends := line.ends(text))]
        if not matches:
            return False, False
        remembered: set[int] = set()
        for end in sorted({end for ends, _ in matches for end in ends} | {len(text)}):
            hidden = False
            for at, (ends, hides) in enumerate(matches):
                if at in remembered or (end in ends and hides != hidden):
                    remembered.add(at)
                    hidden = hides
        return matches[-1][1], hidden


@lru_cache(maxsize=32)
def docker_rules(text: str) -> DockerRules:
    """A line that is no valid pattern matches nothing."""
    lines = []
    for line in text.split("\n"):
        written = line.strip()
        if not line.startswith("#") and (rest := written.removeprefix("!").strip()):
            lines.append((pattern(posixpath.normpath(rest).lstrip("/")), written[0] != "!"))
    return DockerRules(lines)


def pattern(text: str) -> Pattern:
    """`text` is a clean path, relative to the context."""
    tokens = _TOKEN.findall(text)
    # Docker takes a `**` for any text at the end, and at the start of a plain suffix.
    # Elsewhere it stands for whole folders, whether or not a slash follows.
    is_suffix = not re.search(r"[*?[\]\\]", text[2:])
    for at, token in enumerate(tokens):
        if token == _ANYTHING and at < len(tokens) - 1 and not (at == 0 and is_suffix):
            tokens[at] = _FOLDERS
    return Pattern(tokens)


def _after(token: str, path: str, places: set[int]) -> set[int]:
    """Return the positions at which `token` can end, if it starts at one of `places`."""
    rest = range(min(places), len(path))
    if token == _ANYTHING:
        return {*rest, len(path)}
    if token == _FOLDERS:
        return places | {at + 1 for at in rest if path[at] == "/"}
    if token == "*":
        reached = set(places)
        for at in rest:
            if at in reached and path[at] != "/":
                reached.add(at + 1)
        return reached
    if token[0] in "?[":
        return {at + 1 for at in places if at < len(path) and _allows(token, path[at])}
    literal = token.removeprefix("\\") or token
    return {at + len(literal) for at in places if path.startswith(literal, at)}


def _allows(token: str, character: str) -> bool:
    if token == "?":
        return character != "/"
    if not (found := _CLASS.fullmatch(token)):
        return False
    listed = any(low <= character <= (high or low) for low, high in _RANGE.findall(found[2]))
    return listed != bool(found[1])
