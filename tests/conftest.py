import compileall
import os
import re
import signal
import tempfile
import zlib

import pytest
from hypothesis import HealthCheck, settings

from engines import base_tar, engine  # noqa: F401
from harbor_publisher.base.processes import cores
from repo import Repo, no_engine
from support import PROJECT
from zygote import loads_folder, remember_loads

os.environ["HARBOR_TELEMETRY"] = "off"
MEMORY = "/dev/shm"

# A background job ignores these signals, and each process that a test starts would inherit that.
# It does not inherit a handler.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_configure():
    """A publish syncs its whole disk, so the tests work in memory where they can."""
    if "TMPDIR" not in os.environ and os.path.isdir(MEMORY):
        room = os.statvfs(MEMORY)
        if room.f_bavail * room.f_frsize > 2**31 and not room.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def pytest_xdist_auto_num_workers():
    """Tests often wait, for the clock or a container, so one more worker keeps the cores busy."""
    return cores() + 1


def pytest_sessionstart():
    """Compile the code as an install does, since processes that run with -B write no bytecode."""
    for top in ("rules", "publisher"):
        compileall.compile_dir(PROJECT / top, quiet=2, rx=re.compile("/container/"))


@pytest.fixture(autouse=True, scope="session")
def quick_loader():
    remember_loads(loads_folder())


@pytest.fixture(autouse=True)
def no_engine_in_reach(tmp_path, monkeypatch):
    for name in ("DOCKER_CONTEXT", "CONTAINER_CONNECTION"):
        monkeypatch.delenv(name, raising=False)
    for name, value in no_engine(tmp_path).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def repo(tmp_path, request):
    """Workers slow a small build, so only one test in four has them. Its name decides."""
    return Repo(tmp_path / "repo", workers=zlib.crc32(request.node.name.encode()) % 4 == 0)


@pytest.fixture
def with_workers(repo):
    """Give every run of the test workers."""
    repo.workers = True


@pytest.fixture
def src(tmp_path, monkeypatch):
    # Messages give paths from the working directory, so it must not be the checkout.
    monkeypatch.chdir(tmp_path)
    return tmp_path / "src"


@pytest.fixture
def cold(repo):
    """Start a new Python for every run, to test what it imports or how it starts."""
    repo.cold = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped under NO_SKIPS: {report.longrepr}"
    return report
