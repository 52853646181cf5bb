"""The calls to Docker's or Podman's own program, which has the user's login."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..base.problems import Problem, Refused, os_errors, refused
from ..base.processes import ending, run_tied
from ..model.entries import FILE, Entry, content_of
from ..model.images import Recipe
from ..model.write import write_folder
from .references import with_images

_LABEL = "doit-harbor.content"
_MOST_LINES = 15
_DIGEST = re.compile(r'(?:^|"containerimage\.digest":\s*")(sha256:[0-9a-f]{64})')
"""In Podman's digest file, or in Docker's metadata."""
_LINE_IN_ERROR = re.compile(r"^Dockerfile:(\d+)$|parse error (?:on )?line (\d+)", re.MULTILINE)


class Engine:
    def __init__(self, program: str, platform: str, dodo: str) -> None:
        """Refuses an engine that does not answer, so that this is one error for all images."""
        self._program, self._platform, self._dodo = program, platform, dodo
        status, log = self._run("info")
        if status:
            message = f"`{program} info` fails, so no image can be built"
            raise Refused(Problem("engine-unavailable", dodo, message, detail=ending(log, 3)))

    def has_local(self, name: str, content: str) -> bool:
        label = f'{{{{index .Config.Labels "{_LABEL}"}}}}'
        status, log = self._run("image", "inspect", "--format", label, name)
        return not status and content in log.split()

    def build_local(self, name: str, content: str, recipe: Recipe, pins: Mapping[str, str]) -> None:
        load = ["--load"] if self._program == "docker" else []
        with _written(recipe, pins) as folder:
            self._build(folder, recipe, "--tag", name, "--label", f"{_LABEL}={content}", *load)

    def push(
        self, repository: str, key: str, recipe: Recipe, pins: Mapping[str, str], anew: bool
    ) -> str:
        """Build and push. Each push has a tag of its own, since registries delete what has none."""
        tag = f"{repository}:{key}-{os.urandom(3).hex()}"
        options = ["--tag", tag, *(["--no-cache"] if anew else [])]
        with _written(recipe, pins) as folder:
            told = Path(folder, "pushed")
            told.touch()
            if self._program == "docker":
                self._build(folder, recipe, *options, "--push", "--metadata-file", str(told))
            else:
                self._build(folder, recipe, *options)
                status, log = self._run("push", "--digestfile", str(told), tag)
                if status:
                    raise _failure("the image was built, but not pushed", log)
            if not (found := _DIGEST.search(told.read_text(errors="replace"))):
                raise _failure(f"{self._program} did not tell the digest of what it pushed", "")
            return f"{repository}@{found[1]}"

    def pull(self, image: str) -> bool:
        return not self._run("pull", "--platform", self._platform, image)[0]

    def why_not_in_registry(self, image: str) -> str | None:
        """Asks without pulling."""
        if self._program == "docker":
            status, log = self._run("buildx", "imagetools", "inspect", "--raw", image)
        else:  # `podman manifest inspect` 4.3 refuses a single image, but a list may name one.
            scratch = f"localhost/doit-harbor-{os.urandom(8).hex()}"
            status, log = self._run("manifest", "create", scratch, f"docker://{image}")
            self._run("manifest", "rm", scratch)
        return ending(log, 3) if status else None

    def _build(self, folder: str, recipe: Recipe, *options: str) -> None:
        # Podman's own format would drop SHELL and HEALTHCHECK.
        command = ["build", "--layers", "--format", "docker"]
        if self._program == "docker":
            command = ["buildx", "build", "--progress", "plain"]
        elif b"--mount" in recipe.dockerfile or b"<<" in recipe.dockerfile:
            # Podman's cache does not see what is mounted, and only some versions know heredocs.
            command = ["build", "--no-cache", "--format", "docker"]
        where = "--platform", self._platform, "--file", f"{folder}/Dockerfile", f"{folder}/context"
        status, log = self._run(*command, *options, *where)
        if status:
            raise _failure(
                "the build or the push of the image failed"
                if "--push" in options
                else "the image does not build",
                log,
            )

    def _run(self, *arguments: str) -> tuple[int, str]:
        try:
            return run_tied([self._program, *arguments])
        except OSError as error:
            message = f"`{self._program}` cannot be started: {error.strerror}"
            raise refused("engine-unavailable", self._dodo, message) from None


@contextmanager
def _written(recipe: Recipe, pins: Mapping[str, str]) -> Iterator[str]:
    """A folder with just the files that the image's key covers."""
    files = recipe.files | {"Dockerfile": Entry(FILE, "", with_images(recipe.dockerfile, pins))}
    unhashed = {path: entry._replace(sha256="") for path, entry in files.items()}
    with os_errors("write-failed", tempfile.gettempdir()), tempfile.TemporaryDirectory() as top:
        written = write_folder(unhashed, f"{top}/image")
        for path, known in content_of(files).items():
            if written[path] != known:
                message = "the file changed during the build"
                raise refused("changed-while-read", files[path].origin, message)
        yield f"{top}/image"


def _failure(message: str, log: str) -> Refused:
    """Its place is still to be set to the Dockerfile."""
    found = _LINE_IN_ERROR.search(log)
    line = int(found[1] or found[2]) if found else 1
    return Refused(Problem("image-failed", "", message, line, detail=ending(log, _MOST_LINES)))
