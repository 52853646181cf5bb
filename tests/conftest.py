import os

import pytest
from hypothesis import HealthCheck, settings

from repo import Repo
from zygote import Zygote

os.environ["HARBOR_TELEMETRY"] = "off"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def src(tmp_path, monkeypatch):
    # Messages give paths from the working directory, so it must not be the checkout.
    monkeypatch.chdir(tmp_path)
    return tmp_path / "src"


@pytest.fixture(scope="session")
def zygote():
    with Zygote() as process:
        yield process


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped under NO_SKIPS: {report.longrepr}"
    return report
