"""A Harbor environment that runs each trial in a bubblewrap sandbox.

    PYTHONPATH=tests harbor run -p DIR -a oracle -e bwrap_env:BwrapEnvironment

The task's image is never built or pulled: commands see the host's programs,
read-only, over a private writable root, with no network. Each command is its own
sandbox, so files last for the trial but background processes do not. All commands
run as one user, and resource limits are ignored.
"""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

# Stands in for the image's WORKDIR when the task sets no [environment].workdir.
DEFAULT_WORKDIR = "/app"
BASE_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/root"}
HOST_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group"),
)
PRIVATE_DIRS = (
    *("/app", "/tests", "/solution", "/tmp", "/root"),
    *("/logs/agent", "/logs/verifier", "/logs/artifacts"),
)
# Where a host path is mounted during a copy. Copies run inside the sandbox so that
# a link made by the task resolves there, not on the host.
TRANSFER = "/run/transfer"


class BwrapEnvironment(BaseEnvironment):
    """One private root folder per Harbor environment, one `bwrap` per command."""

    _root: Path | None = None

    @staticmethod
    def type() -> str:
        return "bwrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    @property
    def _workdir(self) -> str:
        return self.task_env_config.workdir or DEFAULT_WORKDIR

    def _validate_definition(self) -> None:
        if shutil.which("bwrap") is None:
            raise FileNotFoundError("bwrap (bubblewrap) is not on PATH")

    async def start(self, force_build: bool) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="harbor-bwrap-"))
        await self._check(["mkdir", "-p", "--", *PRIVATE_DIRS, self._workdir])
        # Harbor copies environment/ into the workdir of a prebuilt-image task.
        await self._upload_environment_dir_after_start()
        # A separate verifier's Dockerfile would copy the tests into its image.
        if self.environment_dir.name == "tests":
            await self.upload_dir(self.environment_dir, "/tests")

    async def stop(self, delete: bool) -> None:
        if delete and self._root is not None:
            shutil.rmtree(self._root, ignore_errors=True)
        self._root = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        # Harbor's Docker environment also hands the command to `bash -c`.
        return await self._run(
            ["bash", "-c", command],
            options=["--chdir", cwd or self._workdir],
            env=self._merge_env(env),
            timeout_sec=timeout_sec,
        )

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._check(["mkdir", "-p", "--", str(PurePosixPath(target_path).parent)])
        mount = ["--ro-bind", str(Path(source_path).resolve()), TRANSFER]
        await self._check(["cp", "--", TRANSFER, target_path], mount)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._check(["mkdir", "-p", "--", target_dir])
        mount = ["--ro-bind", str(Path(source_dir).resolve()), TRANSFER]
        await self._check(["cp", "-RT", "--", TRANSFER, target_dir], mount)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        with tempfile.TemporaryDirectory(prefix="harbor-bwrap-") as scratch:
            mount = ["--bind", scratch, TRANSFER]
            await self._check(["cp", "--", source_path, f"{TRANSFER}/file"], mount)
            Path(target_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(scratch, "file"), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        mount = ["--bind", str(Path(target_dir).resolve()), TRANSFER]
        await self._check(["cp", "-RT", "--", source_dir, TRANSFER], mount)

    def _bwrap(self, env: Mapping[str, str]) -> list[str]:
        """The `bwrap` arguments common to every command."""
        if self._root is None:
            raise RuntimeError("the sandbox is not started")
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        argv += ["--cap-drop", "ALL", "--clearenv", "--bind", str(self._root), "/"]
        for path in HOST_PATHS:
            argv += ["--ro-bind-try", path, path]
        argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run"]
        for name, value in {**BASE_ENV, **env}.items():
            argv += ["--setenv", name, value]
        return argv

    async def _run(
        self,
        argv: Sequence[str],
        *,
        options: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        timeout_sec: int | None = None,
    ) -> ExecResult:
        process = await asyncio.create_subprocess_exec(
            *self._bwrap(env or {}),
            *options,
            "--",
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            # On a timeout or Harbor's cancellation, the whole sandbox dies with bwrap.
            if process.returncode is None:
                process.kill()
            return_code = await process.wait()
        return ExecResult(
            stdout=stdout.decode(errors="replace"),
            stderr=stderr.decode(errors="replace"),
            return_code=return_code,
        )

    async def _check(self, argv: Sequence[str], options: Sequence[str] = ()) -> None:
        """Run one of the environment's own commands, raising if it fails."""
        result = await self._run(argv, options=options)
        if result.return_code != 0:
            raise RuntimeError(f"{' '.join(argv)} failed: {result.stderr}")
