"""Harbor at both ends of its supported range, and absent, broken or shadowed."""

import sys

import pytest

from harbor_publisher import INSTALL_HINT
from support import MANIFEST, PROJECT, gym_task, rig, task, write

# As on a machine without it: nothing of that name is on the path, and no metadata either.
ABSENT = """import sys
class Absent:
    def find_spec(self, name, *more):
        if name == "harbor":
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
"""
GYM = "import harbor_publisher as p; print(p.publish_harbor('src', 'gym').text())"

pytestmark = pytest.mark.usefixtures("cold")


@pytest.mark.exhaustive
@pytest.mark.parametrize("version", ["0.22", "newest"])
def test_harbor_checks_tasks_and_manifest(repo, version):
    repo.python = sys.executable if version == "newest" else rig("harbor-0.22")
    repo.declare("silence=['no-environment']")  # The examples get theirs from a shared layer.
    assert "checked by Harbor 0." in repo.ok(f"source={PROJECT}/examples", "output=examples").out
    pin = "[[tasks]]\nname = 'org/x'\ndigest = 'short'\n"
    bad = task({"task.toml": "\n[agent]\ntimeout_sec = 'x'"})
    repo.add({"a": bad, "b": task({"tests/test.sh": None}), "dataset.toml": MANIFEST + pin})
    result = repo.fails()
    assert result.codes == ["harbor-refused"] * 3
    for place in ("src/a/task.toml:3", "src/b/task.toml:1", "src/dataset.toml:5"):
        assert place in result.err
    assert ".publish" not in result.err


def test_another_harbor_checks_everything_again(repo):
    repo.add({"a": gym_task()})
    repo.ok()
    repo.python = rig("harbor-0.22")
    assert repo.built() == ["a"]


def test_without_harbor_the_report_says_so_until_it_is_installed(repo):
    repo.add({"a": task({"instruction.md": None})})
    repo.declare(more=ABSENT)
    for _ in range(2):
        assert INSTALL_HINT in repo.ok().out
    assert INSTALL_HINT in repo.run(repo.python, "-c", ABSENT + GYM).out
    repo.declare()
    assert repo.fails().codes == ["harbor-refused"]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("shadow", "error"),
    [
        ({"harbor/__init__.py": "import absent"}, "No module named 'absent'"),
        ({"harbor/__init__.py": ""}, "No module named 'harbor.models'"),
        ({"harbor.py": "raise SystemExit(0)"}, "SystemExit"),
    ],
)
def test_a_broken_or_shadowed_harbor_is_one_error(repo, shadow, error):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    write(repo.path, shadow)
    result = repo.fails()
    assert result.codes == ["harbor-broken"]
    assert error in result.err
    assert str(repo.path / next(iter(shadow))) in result.err
    caught = f"try: exec({GYM!r})\nexcept Exception as error: print(repr(error))"
    assert repo.run(repo.python, "-c", caught).out.startswith("PublishError(")


def test_a_folder_of_tasks_named_harbor_shadows_nothing(repo):
    write(repo.path, {"harbor/a": task()})
    assert "checked by Harbor 0." in repo.ok("source=harbor").out
