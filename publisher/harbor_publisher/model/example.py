"""An instruction often shows an example, which a sound grader does not accept as the answer."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from ..base.reading import MAX_DATA, MIB, as_text, lookup, read_bytes
from .entries import FILE, FOLDER, SCRIPT, Entries, Entry, is_file
from .parts import SOLUTION, part_of_path
from .plan import Plan
from .schema import step_prefixes

_SHELLS = re.compile(r"(ba|z|fi|k)?sh|shell|(sh|shell|bash)-?session|console|terminal|powershell")
# A path that starts in a URL, a variable, `~` or a placeholder is not one that we could write.
_PATH = re.compile(r"(?<![\w./~$>}:@-])[\w./-]*\w\.([A-Za-z]\w{0,7})(?![\w(/-]|\.\w)")
_EXTENSIONS = re.compile(
    r"txt|md|rst|jsonl?|ndjson|[ct]sv|ya?ml|toml|xml|html?|svg|ini|cfg|conf|log|out|dat|srt|vtt"
    r"|edl|tex|sql|diff|patch|py|sh|[jt]sx?|css|[ch](pp)?|rs|go|java|rb|r|jl|lean",
    re.IGNORECASE,
)
"""A name without a folder needs one of these, or `os.path` would be taken for a file."""
_ABSOLUTE = re.compile(r"(?<![\w./~$>}:@<-])(?:/[\w.-]*\w)+")
_OF_THE_SYSTEM = ("/usr/", "/bin/", "/dev/", "/proc/", "/sys/")
_NOT_THE_AGENTS = ("/tests/", "/solution/", "/logs/verifier/")
_SCRIPT = """#!/bin/sh
for file in {files}; do
    if [ ! -e "$file" ] && [ ! -L "$file" ]; then
        mkdir -p "$(dirname "$file")" && cat /solution/example.txt >"$file"
        case $file in *.sh) chmod +x "$file" ;; esac
    fi
done
exit 0
"""


class Example(NamedTuple):
    """An example is a fenced block, with the output files that it is pasted into."""

    folder: str
    """The folder of its instruction: "" or steps/<name>/."""
    text: str
    files: list[str]
    """Each is absolute, or relative to the agent's working directory."""


class _Block(NamedTuple):
    text: str
    line: int


def examples_of(plan: Plan) -> list[Example]:
    """List the example of the task's instruction, or that of each step which has one."""
    if lookup(plan.config, "environment", "os") == "windows":
        return []  # The script that pastes an example needs a POSIX shell.
    examples = []
    for folder in step_prefixes(plan.config):
        path = f"{folder}instruction.md"
        if not is_file(plan.entries, path) or plan.entries[path].published_size > MIB:
            continue
        instruction = as_text(plan.entries[path].read(MAX_DATA))
        if (blocks := _blocks(instruction)) and (files := _outputs(plan, instruction)):
            examples.append(Example(folder, blocks[-1].text, files))
    return examples


def place_of(plan: Plan, example: Example) -> tuple[str, int]:
    """Give the block's file and line in the source. The file is "" if a row holds the block."""
    entry = plan.entries[f"{example.folder}instruction.md"]
    published = _blocks(as_text(entry.read(MAX_DATA)))
    written = _blocks(as_text(read_bytes(entry.origin, MAX_DATA)))
    return (entry.origin, written[-1].line) if len(written) == len(published) else ("", 1)


def with_examples(plan: Plan) -> Entries:
    """Return the task with solutions that paste its examples and do nothing else."""
    entries = {
        path: entry
        for path, entry in plan.entries.items()
        if part_of_path(path, entry.mode) != SOLUTION
    }
    # A step with no solution of its own gets this one, which does nothing.
    for example in (Example("", "", []), *examples_of(plan)):
        files = " ".join(shlex.quote(path) for path in example.files)
        folder = f"{example.folder}solution"
        entries[folder] = Entry(FOLDER, "")
        entries[f"{folder}/example.txt"] = Entry(FILE, "", example.text.encode())
        entries[f"{folder}/solve.sh"] = Entry(SCRIPT, "", _SCRIPT.format(files=files).encode())
    return entries


@lru_cache(maxsize=4)
def _blocks(markdown: str) -> list[_Block]:
    """List the fenced blocks that are neither empty nor a shell session."""
    if "```" not in markdown and "~~~" not in markdown:
        return []  # Most instructions need no parser, which is slow to import.
    from markdown_it import MarkdownIt

    # With HTML on, a block right after a line such as `<output>` would be taken for HTML.
    parser = MarkdownIt("commonmark", {"html": False}).disable("inline")
    blocks = []
    for token in parser.parse(markdown):
        if token.type != "fence" or not token.map or not token.content.strip():
            continue
        language = "".join(token.info.lower().split()[:1])
        if not _SHELLS.fullmatch(language) and not token.content.lstrip().startswith("$ "):
            blocks.append(_Block(token.content, token.map[0] + 1))
    return blocks


def _outputs(plan: Plan, instruction: str) -> list[str]:
    """List the files that the instruction and the tests both name, unless all are inputs."""
    instruction = instruction.replace("\\_", "_")  # Markdown's escape is no part of a name.
    named = {
        found[0] if found[0].startswith(("/", "./")) else f"./{found[0]}"
        for found in _PATH.finditer(instruction)
        if "/" in found[0] or _EXTENSIONS.fullmatch(found[1])
    }
    no_extension = {path for path in _ABSOLUTE.findall(instruction) if "." not in _name(path)}
    tests = [entry.head(MIB) for entry in _tests(plan)] if named or no_extension else []
    files = {path for path in named if _is_named(_name(path), tests)}
    others = {path for path in no_extension if _is_named(path, tests)}
    # As in "write out.txt into /app/results", a folder may be named apart from its file.
    relative = [path.removeprefix("./") for path in files if path.startswith("./")]
    files |= {f"{folder}/{path}" for folder in others for path in relative}
    # A path with no extension is most often a folder, so it is tried only if nothing else is.
    texts = [instruction.encode(), *tests]
    others = {path for path in others if _may_be_a_file(path, texts)}
    return _to_write(plan, files) or _to_write(plan, others)


def _may_be_a_file(path: str, texts: list[bytes]) -> bool:
    is_folder = path.count("/") == 1 or any(f"{path}/".encode() in text for text in texts)
    return not is_folder and not path.startswith(_OF_THE_SYSTEM)


def _to_write(plan: Plan, paths: set[str]) -> list[str]:
    """Only the container knows which of them exist, but a trial that writes nothing is wasted."""
    files = sorted(path for path in paths if not path.startswith(_NOT_THE_AGENTS))
    inputs = [p.removeprefix("environment") for p in plan.entries if p.startswith("environment/")]

    def is_input(path: str) -> bool:
        if path.startswith("./"):
            return any(other.endswith(path.removeprefix(".")) for other in inputs)
        return path.endswith(tuple(inputs))

    return [] if all(map(is_input, files)) else files


def _tests(plan: Plan) -> list[Entry]:
    """List what grades the task: the author's files and the task's fields, without the shim."""
    tests = [entry for path, entry in plan.authored.items() if part_of_path(path, FILE) == "tests/"]
    if plan.verifier:
        tests += [plan.verifier, plan.entries["tests/.ng/task_data.json"]]
    return tests


def _is_named(name: str, texts: list[bytes]) -> bool:
    word = name.encode()
    whole = re.compile(rb"(?<![\w.-])" + re.escape(word) + rb"(?!\w)")
    return any(word in text and whole.search(text) for text in texts)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
