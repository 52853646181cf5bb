"""Make the texts that harbor-init writes: dodo.py, the lines for .gitignore and a first task."""

import os
from collections.abc import Iterator, Sequence

from ..base.ignores import Rules
from ..base.reading import as_text
from .declare import Declared

STARTER = {
    "task.toml": """\
[task]
name = "my-org/hello"
description = "Write a greeting to a file"
""",
    "instruction.md": "Write the word `hello` to `/app/greeting.txt`.\n",
    "environment/Dockerfile": "FROM python:3.12-slim\nWORKDIR /app\n",
    "solution/solve.sh": "#!/bin/sh\necho hello >/app/greeting.txt\n",
    "tests/test.sh": """\
#!/bin/sh
if grep -qx hello /app/greeting.txt; then
    echo 1 >/logs/verifier/reward.txt
else
    echo 0 >/logs/verifier/reward.txt
fi
""",
}


def dodo_text(datasets: Sequence[Declared]) -> str:
    names = {"Dataset"}
    if any(dataset.layer for dataset in datasets):
        names.add("Shared")
    if any(dataset.own_images for dataset in datasets):
        names |= {"Base", "Images"}
    lines = [
        f"from doit_harbor import DOIT_CONFIG, {', '.join(sorted(names))}, harbor_rules",
        "",
        '# To give tasks versions, add lock="harbor.lock" to a Dataset and run `doit release`.',
        "task_publish = harbor_rules(",
    ]
    for dataset in datasets:
        arguments, comments = _arguments(dataset), list(to_fill_in(dataset))
        line = f"    Dataset({', '.join(arguments)}),"
        if len(line) <= 100 and not comments:
            lines.append(line)
        else:
            lines += ["    Dataset(", *(f"        {one}," for one in arguments)]
            lines += [*(f"        # {one}" for one in comments), "    ),"]
    lines.append(")")
    if generated := [dataset.source for dataset in datasets if dataset.is_generated]:
        lines += ["", *(f"# {line}" for line in generator_task(generated).splitlines())]
    return "\n".join([*lines, ""])


def to_fill_in(dataset: Declared) -> Iterator[str]:
    """Yield the settings that only the user can complete, each below its reason."""
    if dataset.lacks_names:
        yield "A release needs a name for each task. Fill in your organization:"
        yield 'org="...",'
    if dataset.own_images:
        yield "A release must know the images that you build yourself. Fill in their Dockerfiles:"
        yield "images=Images(bases=["
        for image in dataset.own_images:
            yield f'    Base({_literal(image)}, ".../Dockerfile"),'
        yield "]),"
    if dataset.is_generated:
        yield "git ignores these tasks. To keep them up to date, fill in their generator below:"
        yield 'after=["generate"],'


def generator_task(folders: Sequence[str]) -> str:
    """Return a doit task that runs a generator. With no `file_dep`, it runs before every build."""
    fields = f'"actions": ["python generate.py"], "targets": {_list(folders)}'
    return f"def task_generate():\n    return {{{fields}}}"


def _arguments(dataset: Declared) -> list[str]:
    arguments = [_literal(dataset.source), _literal(dataset.output)]
    default_name = "dataset" if dataset.source == "." else os.path.basename(dataset.source)
    if dataset.name != default_name:
        arguments.append(f"name={_literal(dataset.name)}")
    if dataset.exclude:
        arguments.append(f"exclude={_list(dataset.exclude)}")
    if dataset.sync_digests:
        arguments.append("sync_digests=True")
    if dataset.extra_files:
        arguments.append(f"extra_files={_list(dataset.extra_files)}")
    if dataset.layer:
        select = f", select={_list(dataset.select)}" if dataset.select else ""
        arguments.append(f"shared=[Shared({_literal(dataset.layer)}{select})]")
    return arguments


def trials_setting(variables: Sequence[str]) -> str:
    """Allow these variables. With `on="release"`, trials are played when they are by default."""
    return f'trials=Trials(env={_list(variables)}, on="release")'


def _literal(text: str) -> str:
    return repr(text) if '"' in text else f'"{repr(text)[1:-1]}"'


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_literal, texts))}]"


def ignore_lines(old: bytes, folders: Sequence[str]) -> bytes:
    """Return the lines that a .gitignore lacks, with the line endings that it uses."""
    rules = Rules(as_text(old).splitlines())
    # A line is not needed if the file already ignores the sample path beside it.
    wanted = {
        ".doit.db*": ".doit.db.harbor",
        "__pycache__/": "__pycache__/",
        **{f"/{folder}/": f"{folder}/" for folder in folders},
    }
    lines = [line for line, path in wanted.items() if not rules.verdict(path)]
    if lines and old and not old.endswith(b"\n"):
        lines.insert(0, "")
    end = "\r\n" if b"\r\n" in old else "\n"
    return "".join(line + end for line in lines).encode()
