"""What harbor-init finds in a dataset's tasks."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from ..base.diagnostics import count
from ..base.problems import collecting
from ..model.layout import MANIFEST, is_leftover
from ..model.variables import ANY_VARIABLE, variables_of
from ..pipeline import discover, open_reader
from ..plan.task import plan_task
from ..source.covered import covered, meant_name
from ..source.discover import TaskSource
from ..source.reader import Reads
from ..source.rows import ROW_FOLDERS, ROWS_FILE
from .declare import Declared
from .needs import are_generated, images_of, own_images
from .texts import trials_setting

_TEMPLATE_INPUTS = {ROWS_FILE, ROW_FOLDERS, MANIFEST, "verifier.py", "task_data.py"}


def survey(root: str, dataset: Declared, notes: list[str]) -> Declared:
    """Describe the dataset in `notes`, and return it with what its release will need."""
    options = dataset.options(root)
    source = discover(options)
    tasks, reader = source.tasks.values(), open_reader(source, options)
    lacks_names, images, variables = False, set[str](), list[set[str]]()
    for task in tasks:
        with collecting([]):  # A broken task is for the publish to report.
            plan = plan_task(Reads(reader, task))
            lacks_names |= not plan.name
            images.update(images_of(plan))
            variables.append({variable.name for variable in variables_of(plan)})
    number = count(len(tasks), "task")
    notes.append(f"{dataset.name}: {number} in {dataset.source}, for {dataset.output}")
    notes += _unpublished_files(root, dataset, tasks)
    notes += _host_variables([names for names in variables if names])
    return dataset._replace(
        lacks_names=lacks_names,
        own_images=own_images(root, images),
        is_generated=are_generated(root, [task.place[0] for task in tasks]),
    )


def _unpublished_files(root: str, dataset: Declared, tasks: Iterable[TaskSource]) -> Iterator[str]:
    """Yield a line for each name in the tasks' folders that is never published."""
    unpublished: Counter[str] = Counter()
    for task in {task.folder: task for task in tasks}.values():
        kind = "template" if task.row else "task" if task.config == "task.toml" else "layer"
        used = {name for name in covered(task.folder, kind) if not meant_name(name)}
        if task.row:
            used |= {*_TEMPLATE_INPUTS, *dataset.extra_files}
        if task.folder == root:
            used |= {".git", "dodo.py", ".doit.db.harbor", os.path.dirname(dataset.output)}
        for name in set(os.listdir(task.folder)) - used:
            if not is_leftover(name):
                unpublished[name + "/" * os.path.isdir(f"{task.folder}/{name}")] += 1
    for name, number in sorted(unpublished.items()):
        yield f"  not published: {name} in {count(number, 'task')}"


def _host_variables(of_tasks: list[set[str]]) -> Iterator[str]:
    """Show the setting that the trials need. It gives secrets to tasks, so the user must add it."""
    if names := set[str]().union(*of_tasks) - {ANY_VARIABLE}:
        number = count(len(of_tasks), "task")
        yield f"  the trials of {number} need variables from your environment."
        yield "  If you trust those tasks with the values, import Trials and add to the Dataset:"
        yield f"    {trials_setting(sorted(names))}"
