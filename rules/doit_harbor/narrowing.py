"""`only=` and `shard=` narrow a run to a part of a dataset."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from harbor_publisher import pipeline
from harbor_publisher.base.names import inside
from harbor_publisher.options import Options, TrialOptions
from harbor_publisher.pipeline import Selection, Source
from harbor_publisher.proof.cases import shard_of

from .variables import Variables


class Found(NamedTuple):
    whole: Source
    selected: Source
    unmatched: list[str]
    """The patterns of `only=` that match no task here."""
    remark: str = ""


def find(
    options: Options, trials: TrialOptions, variables: Variables, prefix: str, workdir: str
) -> Found:
    """Discover the tasks. The names of the dataset's stage targets start with `prefix`."""
    whole = pipeline.discover(options)
    found = Found(whole, whole, [])
    if variables.only:
        synonyms = partial(_synonyms, whole, options, prefix, workdir)
        selection = Selection(variables.only, synonyms)
        found = Found(whole, pipeline.narrowed(whole, selection), selection.unmatched())
    if variables.shard and not variables.against:  # With both, the changed tasks are divided.
        number, shards = variables.shard
        part = shard_of(found.selected, trials, number, shards)
        remark = (
            f"shard {number}/{shards} is a part: {len(part.tasks):,} of {len(whole.tasks):,} tasks"
        )
        found = found._replace(selected=part, remark=remark)
    return found


def matching(source: Source, patterns: Sequence[str]) -> list[str]:
    return list(pipeline.narrowed(source, Selection(patterns)).tasks) if patterns else []


def _synonyms(source: Source, options: Options, prefix: str, workdir: str, word: str) -> list[str]:
    """Turn a target's name, or a path as a shell completes it, into patterns."""
    if word.startswith(prefix):
        return [glob.escape(unquote(word.removeprefix(prefix), errors="surrogateescape"))]
    if "/" not in word and word not in (".", ".."):
        return []
    bases = {workdir} if os.path.exists(os.path.join(workdir, word)) else {workdir, options.base}
    paths = (os.path.realpath(os.path.join(base, word)) for base in bases)
    return [found for path in paths for found in _patterns_for(path, source, options)]


def _patterns_for(path: str, source: Source, options: Options) -> Iterator[str]:
    """A path that does not exist may be a pattern, or a template's folder and a row's id."""
    exists = os.path.exists(path)
    literal = glob.escape if exists else str
    for built in (options.output, pipeline.Output(options.output).previews):
        if inside(path, built):
            yield literal(path[len(built) + 1 :].partition("/")[0]) or "*"
            return
    if inside(path, source.folder):
        tasks = source.tasks.values() if exists else ()
        if rows := [
            task.id for task in tasks if task.has_row_folder and inside(path, task.row_folder)
        ]:
            yield from map(glob.escape, rows)
            return
        folder = next((task.folder for task in tasks if inside(path, task.folder)), path)
        relative = literal(folder[len(source.folder) + 1 :])
        yield f"./{relative}/" if relative else "*"
