"""The steps of a publish, each written once. Gym's interface and the doit rules both use these.

discover -> preflight -> build each task -> judge the dataset -> play -> commit
"""

from ..checks.task_data import Validation
from ..harbor.loader import INSTALL_HINT, Harbor, Installed, installed, load_harbor
from ..output.compare import names_in
from ..output.place import Output
from ..plan.root import Root
from ..release.against import diff_against
from ..source.discover import Source, TaskSource, discover, narrowed
from ..source.reader import Reader, Reads, observe
from .dataset import check_manifest, hub_name, judge_dataset, lock, open_reader, preflight
from .grading import Grading
from .judges import Judges
from .publish import Commit, clean
from .status import compare_task, status
from .task import Builder, Passed, Result, describe, shared_digests
from .trials import Playing

__all__ = [
    "INSTALL_HINT",
    "Builder",
    "Commit",
    "Grading",
    "Harbor",
    "Installed",
    "Judges",
    "Output",
    "Passed",
    "Playing",
    "Reader",
    "Reads",
    "Result",
    "Root",
    "Source",
    "TaskSource",
    "Validation",
    "check_manifest",
    "clean",
    "compare_task",
    "describe",
    "diff_against",
    "discover",
    "hub_name",
    "installed",
    "judge_dataset",
    "load_harbor",
    "lock",
    "names_in",
    "narrowed",
    "observe",
    "open_reader",
    "preflight",
    "shared_digests",
    "status",
]
