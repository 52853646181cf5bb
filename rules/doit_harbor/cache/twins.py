"""The spare is a cache: a twin in it is used only if its signature proves it."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from harbor_publisher.base.listing import look
from harbor_publisher.base.problems import refused
from harbor_publisher.pipeline import Checked, Output

from .signature import Signature, folders_hash, holds, linked_hash, sign


class _Before(NamedTuple):
    """A built folder, just before the commit."""

    files: int
    folders: int | None
    has_twin: bool


class Twins:
    """Answers the commit from the signatures, and brings them up to date after it."""

    def __init__(self, checked: Checked, signature_of: Callable[[str], Signature]) -> None:
        self._checked, self._signature_of = checked, signature_of
        self._output = Output(checked.reader.options.output)
        self._before: dict[str, _Before] = {}

    def verify(self, name: str) -> None:
        folder, signature = self._checked.folder(name), self._signature_of(name)
        files, folders = linked_hash(folder, signature), folders_hash(folder, signature)
        # A new twin may have changed within the clock's grain, so its files are looked at too.
        self._before[name] = _Before(
            files, folders, holds(f"{self._output.spare}/{name}", signature)
        )
        if not self._checked.is_intact(name):
            raise refused("changed-while-read", folder, "the folder changed after it was checked")

    def has_twin(self, name: str) -> bool:
        if name in self._before and not self._before[name].has_twin:
            return False
        signature = self._signature_of(name)
        return folders_hash(f"{self._output.spare}/{name}", signature) in signature.folders

    def sign_anew(
        self, moved: Iterable[str], relinked: Iterable[str]
    ) -> Iterator[tuple[str, Signature]]:
        """Moving and linking change ctimes, and the next run would read those tasks again."""
        output = self._output
        for name in moved:
            signature = self._signature_of(name)
            trees = [output.path, output.spare] if self._before[name].has_twin else [output.path]
            hashes = [folders_hash(f"{tree}/{name}", signature) for tree in trees]
            if set(hashes) != set(signature.folders):
                yield name, signature._replace(folders=tuple(filter(None, hashes)))
        for name in relinked:
            folder, before = f"{output.path}/{name}", self._before[name]
            old, new = self._signature_of(name), sign(look(folder), None)
            same_paths = new.file_paths == old.file_paths and new.folder_paths == old.folder_paths
            if same_paths and before.folders and linked_hash(folder, new) == before.files:
                yield name, new._replace(folders=(*new.folders, before.folders))
