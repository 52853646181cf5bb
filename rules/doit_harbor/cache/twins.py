"""The spare is a cache: a twin in it is used only if its signature proves it."""

from collections.abc import Iterable, Iterator, Mapping

from harbor_publisher.base.listing import look
from harbor_publisher.base.problems import refused
from harbor_publisher.pipeline import Output, Passed

from .signature import Signature, folders_hash, linked_hash, sign


class Twins:
    """Answers the commit from the signatures, and brings them up to date after it."""

    def __init__(self, passed: Passed, signatures: Mapping[str, Signature]) -> None:
        self._passed, self._signatures = passed, signatures
        self._output = Output(passed.reader.options.output)
        self._before: dict[str, tuple[int, int, bool]] = {}

    def verify(self, name: str) -> None:
        folder, signature = self._passed.folder(name), self._signatures[name]
        hashes = linked_hash(folder, signature), folders_hash(folder, signature)
        self._before[name] = *hashes, self.has_twin(name)
        if not self._passed.is_intact(name):
            raise refused("changed-while-read", folder, "the folder changed after it was checked")

    def has_twin(self, name: str) -> bool:
        signature = self._signatures[name]
        return folders_hash(f"{self._output.spare}/{name}", signature) in signature.folders

    def sign_anew(
        self, moved: Iterable[str], relinked: Iterable[str]
    ) -> Iterator[tuple[str, Signature]]:
        """Moving and linking change ctimes, and the next run would read those tasks again."""
        output = self._output
        for name in moved:
            signature = self._signatures[name]
            trees = [output.path, output.spare] if self._before[name][2] else [output.path]
            folders = tuple(folders_hash(f"{tree}/{name}", signature) for tree in trees)
            if set(folders) != set(signature.folders):
                yield name, signature._replace(folders=folders)
        for name in relinked:
            folder, (files, old_folders, _) = f"{output.path}/{name}", self._before[name]
            new = sign(look(folder), None)
            if new[:2] == self._signatures[name][:2] and linked_hash(folder, new) == files:
                yield name, new._replace(folders=(*new.folders, old_folders))
