"""The steps of a publish. Gym's interface and the doit rules both use them.

discover -> preflight -> build each task -> check the whole -> commit
"""

from ..checks.private import LEAKS
from ..checks.task_data import Validation
from ..harbor.loader import INSTALL_HINT, Harbor, Installed, installed, load_harbor
from ..output.place import Output
from ..plan.root import Root
from ..plan.task import name_of
from ..release.dataset import is_misleading
from ..source.discover import Source, TaskSource, discover, narrowed
from ..source.reader import Reader, Reads, observe
from ..source.selection import Selection
from .checkers import Checkers
from .dataset import check_manifest, hold_output, hub_name, open_reader, preflight
from .describe import describe
from .preview import preview
from .publish import Commit, clean
from .status import compare_task, status
from .task import (
    BuiltTask,
    Checked,
    build_task,
    owned_by,
    plan_and_summarize,
    shared_digests,
    unstage,
)
from .untracked import untracked_files
from .whole import Compared, DatasetResult, check_all, check_whole

__all__ = [
    "INSTALL_HINT",
    "LEAKS",
    "BuiltTask",
    "Checked",
    "Checkers",
    "Commit",
    "Compared",
    "DatasetResult",
    "Harbor",
    "Installed",
    "Output",
    "Reader",
    "Reads",
    "Root",
    "Selection",
    "Source",
    "TaskSource",
    "Validation",
    "build_task",
    "check_all",
    "check_manifest",
    "check_whole",
    "clean",
    "compare_task",
    "describe",
    "discover",
    "hold_output",
    "hub_name",
    "installed",
    "is_misleading",
    "load_harbor",
    "name_of",
    "narrowed",
    "observe",
    "open_reader",
    "owned_by",
    "plan_and_summarize",
    "preflight",
    "preview",
    "shared_digests",
    "status",
    "unstage",
    "untracked_files",
]
