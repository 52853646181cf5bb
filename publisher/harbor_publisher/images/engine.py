"""The calls to Docker's or Podman's own program, which has the user's login."""

import os
import re
from functools import cached_property
from pathlib import Path

from ..base.problems import Problem, Refused, refused
from ..base.processes import ending, run_tied
from ..model.keys import key_of
from .build_folders import Build, BuildFolder, BuildFolders

_LABEL = "doit-harbor.content"
_LABEL_IF_TAGGED = (
    'label={{$label := index .Config.Labels "%s"}}'
    '{{range .RepoTags}}{{if eq . "%s"}}{{$label}}{{end}}{{end}}'
)
_MOST_LINES = 15
_DIGEST = re.compile(r'(?:^|"containerimage\.digest":\s*")(sha256:[0-9a-f]{64})')
"""The digest in Podman's digest file, or in Docker's metadata."""
_LISTED_IMAGE = re.compile(r"Name: +\S+@sha256:(\w+)\s+MediaType: +\S+\s+Platform: +(\S+)")
_CONFIG = re.compile(r'"config":\s*\{[^{}]*"digest":\s*"sha256:(\w+)"')
_LINE_IN_ERROR = re.compile(r"^Dockerfile:(\d+)$|parse error (?:on )?line (\d+)", re.MULTILINE)
# Both programs exit with one status for every failure, so only their words tell the cause.
_BUSY = re.compile(r"too ?many ?requests", re.IGNORECASE)
_LOGIN_REFUSED = re.compile(
    r"unauthorized|forbidden|authentication required|authorization failed|no basic auth"
    r"|(?<!permission )denied|invalid username|StatusCode: 40[13]\b",
    re.IGNORECASE,
)
_MISSING = re.compile(r"(manifest|name)[ _]unknown|:[\w.-]+: not found", re.IGNORECASE)


class Engine:
    def __init__(self, program: str, platform: str, dodo: str) -> None:
        """Refuse an engine that does not answer, so that this is one error for all images."""
        self._program, self._platform, self._dodo = program, platform, dodo
        self._folders = BuildFolders()
        status, log = self._run("info")
        if status:
            message = f"`{program} info` fails, so no image can be built"
            raise Refused(Problem("engine-unavailable", dodo, message, detail=ending(log, 3)))

    @property
    def platform(self) -> str:
        return self._platform or self.own_platform

    @cached_property
    def own_platform(self) -> str:
        """The engine builds for this platform when it is given none, as it is by Harbor."""
        if self._program == "podman":
            _, log = self._run("info", "--format", "platform={{.Host.OS}}/{{.Host.Arch}}")
        elif chosen := os.environ.get("DOCKER_DEFAULT_PLATFORM"):
            return chosen
        else:
            _, log = self._run("version", "--format", "platform={{.Server.Os}}/{{.Server.Arch}}")
        if not (found := re.search(r"^platform=(\w+/\w+)$", log, re.MULTILINE)):
            message = f"`{self._program}` does not tell its platform"
            raise Refused(Problem("engine-unavailable", self._dodo, message, detail=ending(log, 3)))
        return found[1]

    def label_of(self, name: str) -> str | None:
        """Return the label that `build_local` gave an image, or None if the engine lacks it.

        An image that someone made from ours inherits the label but not the second tag, and gets "".
        """
        template = _LABEL_IF_TAGGED % (_LABEL, _second_tag(name))
        status, log = self._run("image", "inspect", "--format", template, name)
        found = re.search(r"^label=(.*)$", log, re.MULTILINE)
        return found[1] if found and not status else None

    def build_local(self, build: Build, name: str, label: str, platform: str) -> None:
        options = ["--platform", platform, "--tag", _second_tag(name), "--tag", name]
        options += ["--label", f"{_LABEL}={label}"]
        if self._program == "docker":
            options.append("--load")
        with self._folders.write(build) as folder:
            self._build(build, folder, *options)

    def push(self, build: Build, repository: str, key: str, refresh: bool) -> str:
        """Build and push. Each push has a tag of its own, since registries delete what has none."""
        tag = f"{repository}:{key}-{os.urandom(3).hex()}"
        options = ["--platform", self._platform, "--tag", tag, *(["--no-cache"] if refresh else [])]
        with self._folders.write(build) as folder:
            result = Path(folder.path, "pushed")
            result.touch()
            if self._program == "docker":
                self._build(build, folder, *options, "--push", "--metadata-file", str(result))
            else:
                self._build(build, folder, *options)
                status, log = self._run("push", "--digestfile", str(result), tag)
                if status:
                    raise _failure(build, "the image was built, but not pushed", log)
            if not (found := _DIGEST.search(result.read_text(errors="replace"))):
                message = f"{self._program} did not tell the digest of what it pushed"
                raise _failure(build, message, "")
            return f"{repository}@{found[1]}"

    def pull(self, image: str) -> bool:
        return not self._run("pull", "--platform", self._platform, image)[0]

    def require_in_registry(self, image: str, lock: str) -> None:
        """Ask without pulling. An image counts as lost only if the registry says so."""
        status, log = self._ask_registry(image)
        if status:
            code, message = _registry_failure(log.replace(image.partition("@")[0], ""))
            raise Refused(Problem(code, lock, message, detail=f"{image}\n{ending(log, 3)}"))

    def is_only_here(self, image: str) -> bool:
        """Tell whether an image was made in this engine, and its registry lacks or denies it."""
        template = "id={{.Id}} {{range .RepoDigests}}{{.}} {{end}}"
        status, log = self._run("image", "inspect", "--format", template, "--", image)
        if status or "id=" not in log:
            return False
        id, *named = log.rpartition("id=")[2].split()
        repository = image.rpartition(":")[0]
        # Docker has a digest other than the id only after a pull or a push. Podman always has one.
        pulled = {one.partition("@")[0] for one in named if not one.endswith(id)}
        if self._program == "docker" and repository in pulled:
            return False
        if image.startswith("localhost/"):
            return True  # Podman gives this name to what it builds, and no registry has it.
        status, log = self._ask_registry(image)
        log = log.replace(repository, "")
        return bool(status and (_registry_failure(log)[0] != "registry-unavailable"))

    def _ask_registry(self, image: str) -> tuple[int, str]:
        if self._program == "docker":
            return self._run("buildx", "imagetools", "inspect", "--raw", image)
        # `podman manifest inspect` 4.3 refuses a single image, but a list may name one.
        scratch = f"localhost/doit-harbor-{os.urandom(8).hex()}"
        answer = self._run("manifest", "create", scratch, f"docker://{image}")
        self._run("manifest", "rm", scratch)
        return answer

    def local_digests(self, image: str) -> list[str]:
        """List the digests of the image that has this name here, or none if the engine lacks it."""
        template = "sha256:{{.Id}} {{.RepoDigests}}"  # Podman's id has no prefix of its own.
        status, log = self._run("image", "inspect", "--format", template, "--", image)
        return [] if status else _digests_in(log)

    def registry_digests(self, image: str) -> list[str]:
        """Ask the registry what a name stands for, without pulling. No answer gives no digest.

        Docker gives the name's own digest. If that is an index's, the platform's image follows.
        Podman gives only the image of its own platform.
        """
        if self._program == "podman":
            scratch = f"localhost/doit-harbor-{os.urandom(8).hex()}"
            status, _ = self._run("manifest", "create", scratch, f"docker://{image}")
            log = "" if status else self._run("manifest", "inspect", scratch)[1]
            self._run("manifest", "rm", scratch)
            return _digests_in(log)
        # With any --format, buildx would download the manifest of every platform.
        status, log = self._run("buildx", "imagetools", "inspect", "--", image)
        own, _, listed = ("" if status else log).partition("\nManifests:")
        if not (images := _LISTED_IMAGE.findall(listed)):
            return _digests_in(own)[:1]
        platform = self.platform
        fitting = [digest for digest, name in images if name == platform]
        fitting = fitting or [digest for digest, name in images if name.startswith(f"{platform}/")]
        return _digests_in(own)[:1] + (fitting if len(fitting) == 1 else [])

    def registry_id(self, image: str, digest: str) -> list[str]:
        """Ask for the id that Docker gives an image when it pulls it: the digest of its config."""
        status, log = self._run(
            "buildx", "imagetools", "inspect", "--raw", f"{image}@sha256:{digest}"
        )
        return [] if status else _CONFIG.findall(log)

    def abandon_builds(self) -> None:
        """Remove the folders of the builds that other threads are still running."""
        self._folders.close()

    def _build(self, build: Build, folder: BuildFolder, *options: str) -> None:
        # Podman's own format would drop SHELL and HEALTHCHECK.
        command = ["build", "--layers", "--format", "docker"]
        if self._program == "docker":
            # An attestation makes the image an index, which no other architecture can pull.
            command = ["buildx", "build", "--progress", "plain", "--provenance=false"]
        elif b"--mount" in build.recipe.dockerfile or b"<<" in build.recipe.dockerfile:
            # Podman's cache does not see what is mounted, and only some versions know heredocs.
            command = ["build", "--no-cache", "--format", "docker"]
        paths = "--file", f"{folder.path}/Dockerfile", folder.context
        status, log = self._run(*command, *options, *paths)
        if status and "--push" in options:
            raise _failure(build, "the build or the push of the image failed", log)
        if status:
            raise _failure(build, "the image does not build", log)

    def _run(self, *arguments: str) -> tuple[int, str]:
        try:
            return run_tied([self._program, *arguments])
        except OSError as error:
            message = f"`{self._program}` cannot be started: {error.strerror}"
            raise refused("engine-unavailable", self._dodo, message) from None


def _second_tag(base: str) -> str:
    return f"localhost/doit-harbor-base:{key_of(base)}"


def _digests_in(log: str) -> list[str]:
    return sorted(set(re.findall("sha256:([0-9a-f]{64})", log)))


def _registry_failure(log: str) -> tuple[str, str]:
    """Give the code and the message for a look-up that failed."""
    if _BUSY.search(log):
        return "registry-unavailable", "the registry is busy, and asks for fewer requests"
    if _LOGIN_REFUSED.search(log):
        return "registry-login", "the registry refuses the login, or wants one"
    if _MISSING.search(log):
        return "image-lost", "the registry no longer has an image that the lock names"
    return "registry-unavailable", "the registry cannot be reached, or answers with an error"


def _failure(build: Build, message: str, log: str) -> Refused:
    found = _LINE_IN_ERROR.search(log)
    line = int(found[1] or found[2]) if found else 1
    detail = ending(log, _MOST_LINES)
    return Refused(Problem("image-failed", build.origin, message, line, detail=detail))
