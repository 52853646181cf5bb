import dataclasses
import subprocess
import sys
from importlib.metadata import version
from types import MappingProxyType, ModuleType

import pytest

import harbor_publisher as gym
from support import MANIFEST, gym_task, task, write


def test_the_public_names():
    assert set(gym.__all__) >= {
        *("publish_harbor", "PublishError", "PublishReport", "harbor_format_check"),
        *("published_dataset_toml", "strip_gym_table", "separate_verifier_mode"),
        *("answer_write_command", "answer_solve_script", "INSTALL_HINT"),
    }
    assert (gym.ANSWER_FILE, gym.SOLVE_SCRIPT) == ("answer.md", "solve.sh")


def test_the_publisher_never_imports_doit(src):
    code = "import sys, harbor_publisher as p; p.publish_harbor(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, write(src, {"a": gym_task()}), src.parent / "out"]
    assert "doit" not in subprocess.check_output(command, text=True).split()


def test_the_report(src):
    write(src, {"a": task(), "b": gym_task(), "c": task({"solution/answer.md": ""})})
    report = gym.publish_harbor(str(src), str(src.parent / "out"))
    assert dataclasses.asdict(report) == {
        "output": src.parent / "out",
        "tasks": ["a", "b", "c"],
        "wrapped_verifiers": ["b"],
        "wrapped_answers": ["b", "c"],
        "harbor_check": {},
        "harbor_note": version("harbor"),
        "dataset_toml_note": None,
        "warnings": [],
    }
    assert report.ok
    assert "Published 3 tasks" in report.text()


def test_what_harbor_refuses_is_in_the_report(src):
    manifest = f"{MANIFEST}[[tasks]]\nname = 'org/x'\ndigest = 'short'\n"
    bad = task({"task.toml": "agent.timeout_sec = 'soon'\nenvironment.cpus = 'many'"})
    write(src, {"good": task(), "bad": bad, "dataset.toml": manifest})
    report = gym.publish_harbor(src, src.parent / "out")
    assert not report.ok
    assert not report.output.exists()
    assert sorted(report.harbor_check) == ["bad", "dataset.toml"]
    problem = report.harbor_check["bad"]
    assert "agent.timeout_sec: " in problem
    assert "environment.cpus" in problem
    assert "\n" not in problem
    assert problem in report.text()


def test_harbor_format_check(src):
    write(src, {"good": task(), "bad": task({"instruction.md": None})})
    assert gym.harbor_format_check([src / "good"], MANIFEST) == ({}, version("harbor"))
    problems, _ = gym.harbor_format_check(src.iterdir(), dataset_toml="x = 1")
    assert sorted(problems) == ["bad", "dataset.toml"]


def test_published_dataset_toml(tmp_path):
    write(tmp_path, {"full": f"{MANIFEST}[gym]\n", "gym": "[gym]\n", "bad": "x = 1"})
    found = [gym.published_dataset_toml(tmp_path / name) for name in ("full", "gym", "absent")]
    assert found == [MANIFEST, None, None]
    with pytest.raises(gym.PublishError, match="name is missing"):
        gym.published_dataset_toml(tmp_path / "bad")


@pytest.mark.parametrize(
    ("verifier", "separate"),
    [
        ({}, False),
        ({"environment_mode": "separate"}, True),
        ({"environment": {}}, True),
        ({"environment": {}, "environment_mode": "shared"}, False),
    ],
)
def test_separate_verifier_mode(verifier, separate):
    assert (gym.separate_verifier_mode({"verifier": verifier}) is not None) == separate
    frozen = MappingProxyType({"verifier": MappingProxyType(verifier)})
    assert (gym.separate_verifier_mode(data=frozen) is not None) == separate


def test_a_tilde_is_the_home_folder(src, monkeypatch):
    monkeypatch.setenv("HOME", str(write(src, {"in/a": task()})))
    assert gym.publish_harbor("~/in", "~/out").output == src / "out"
    assert (src / "out/a/task.toml").exists()


def test_a_harbor_that_no_import_made_is_broken(src, monkeypatch):
    monkeypatch.setitem(sys.modules, "harbor", ModuleType("harbor"))
    with pytest.raises(ValueError, match="harbor-broken"):
        gym.publish_harbor(write(src, {"a": task()}), src.parent / "out")
