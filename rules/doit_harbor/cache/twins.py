"""The spare is the previous output, kept so that a commit need not link every task again.

A twin is a task's folder in the spare, with hard links to the task's built files.
"""

from collections.abc import Iterable, Iterator, Mapping

from harbor_publisher.base.listing import look
from harbor_publisher.base.problems import refused
from harbor_publisher.pipeline import Checked, Output

from .signature import Signature, folders_hash, linked_hash, sign


class Twins:
    """Which twins the commit can trust, and their new signatures after it."""

    def __init__(self, checked: Checked, signatures: Mapping[str, Signature]) -> None:
        self._checked, self._signatures = checked, signatures
        self._output = Output(checked.reader.options.output)
        self._files_before: dict[str, int] = {}

    def verify(self, name: str) -> None:
        folder = self._checked.folder(name)
        self._files_before[name] = linked_hash(folder, self._signatures[name])
        if not self._checked.is_intact(name):
            raise refused("changed-while-read", folder, "the folder changed after it was checked")

    def has_twin(self, name: str) -> bool:
        signature = self._signatures[name]
        return folders_hash(f"{self._output.spare}/{name}", signature) in signature.folders

    def sign_anew(self, relinked: Iterable[str]) -> Iterator[tuple[str, Signature]]:
        """Sign linked tasks again: linking changes ctimes, and the next run would reread them."""
        for name in relinked:
            folder = f"{self._output.path}/{name}"
            old, new = self._signatures[name], sign(look(folder), None)
            same_paths = new.file_paths == old.file_paths and new.folder_paths == old.folder_paths
            if same_paths and linked_hash(folder, new) == self._files_before[name]:
                twin = sign(look(f"{self._output.spare}/{name}"), None)
                yield name, new.with_twin_of(twin)
