import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from repo import Repo

os.environ["HARBOR_TELEMETRY"] = "off"
MEMORY = "/dev/shm"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_configure(config):
    """A publish syncs its whole disk, so the quick tests work in memory where they can."""
    quick = config.getoption("markexpr").startswith("not exhaustive")
    if quick and "TMPDIR" not in os.environ and os.path.isdir(MEMORY):
        room = os.statvfs(MEMORY)
        if room.f_bavail * room.f_frsize > 2**31 and not room.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def src(tmp_path, monkeypatch):
    # Messages give paths from the working directory, so it must not be the checkout.
    monkeypatch.chdir(tmp_path)
    return tmp_path / "src"


@pytest.fixture
def cold(repo):
    """For a test of what a new Python imports, or of how it starts."""
    repo.cold = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped under NO_SKIPS: {report.longrepr}"
    return report
