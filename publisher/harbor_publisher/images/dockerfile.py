"""A Dockerfile's instructions, by dockerfile-parse, which Harbor's own providers use."""

import io
import re
from functools import lru_cache
from typing import NamedTuple

_HEREDOC = re.compile(r"""<<-?\s*(["']?)([A-Za-z_][\w.-]*)\1""")


class Instruction(NamedTuple):
    name: str
    value: str
    line: int


@lru_cache(maxsize=32)
def stages(data: bytes) -> list[list[Instruction]]:
    """Each starts with its FROM."""
    from dockerfile_parse import DockerfileParser

    # The parser knows no heredocs, and would take their lines for instructions.
    text = without_heredocs(data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))
    found: list[list[Instruction]] = []
    for item in DockerfileParser(fileobj=io.BytesIO(text.encode()), env_replace=False).structure:
        if item["instruction"] == "FROM":
            found.append([])
        if found and item["instruction"] != "COMMENT":
            found[-1].append(Instruction(item["instruction"], item["value"], item["startline"] + 1))
    return found


def without_heredocs(text: str) -> str:
    """A Dockerfile or a shell script, with blank lines in place of each heredoc."""
    lines = text.split("\n")
    stripped = [line.strip() for line in lines]
    for at in range(len(lines)):
        start = at + 1
        for _, end in _HEREDOC.findall("" if stripped[at].startswith("#") else lines[at]):
            if end in stripped[start:]:
                stop = stripped.index(end, start) + 1
                lines[start:stop] = [""] * (stop - start)
                start = stop
    return "\n".join(lines)
