"""The manual's GitHub workflows: checked by actionlint, and their shell steps run for real."""

import copy
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

import stand_in_engine
from repo import finish
from stand_in_engine import calls
from support import PROJECT, needs_bwrap, rig, write
from test_docs import files_of, without_docker

FILES = files_of("ci.md")
WORKFLOWS = {name: f".github/workflows/{name}.yml" for name in ("pull-request", "release")}
# A release is a file in $HUB, and making one fails while `down` is there.
STAND_INS = """pip() { :; }
gh() {
    if [ "$2" = view ]; then test -e "$HUB/$3"; else test ! -e "$HUB/down" && cp "$7" "$HUB/$3"; fi
}
"""


def test_they_pass_actionlint(repo):
    actionlint = Path(rig("actionlint", "actionlint"))
    write(repo.path, FILES)
    shellcheck = actionlint.with_name("shellcheck")
    assert repo.run(actionlint, "-shellcheck", shellcheck, *WORKFLOWS.values()).out == ""


class GitHub:
    """Runs each job in a new clone of `origin`, whose `main` refuses a workflow's push."""

    def __init__(self, repo):
        self.repo, self.top = repo, repo.path.parent
        self.origin, self.hub = self.top / "origin", self.top / "hub"
        self.hub.mkdir()
        repo.git("init", "--bare", "--initial-branch=main", self.origin)
        hook = '#!/bin/sh\n[ "$1" != refs/heads/main ] || [ -z "$GITHUB_ACTOR" ]\n'
        (write(self.origin, {"hooks/update": hook}) / "hooks/update").chmod(0o755)
        repo.git("init", "--initial-branch=main")

    def push(self, branch="main"):
        self.repo.git("add", ".")
        self.repo.git("commit", "-m", "Work")
        self.repo.git("push", self.origin, f"HEAD:refs/heads/{branch}")

    def run(self, name, branch="main"):
        """Returns whether all jobs passed, and all that they printed."""
        workflow = yaml.safe_load(FILES[WORKFLOWS[name]])
        self.artifacts, self.said, self.results = Path(tempfile.mkdtemp(dir=self.top)), "", {}
        self.env = dict.fromkeys(
            [*workflow["env"].keys() - {"HARBOR_TELEMETRY", "REUSE", "REFRESH"}, "GITHUB_ACTOR"],
            "t@t",
        )
        for title, job in workflow["jobs"].items():
            if self.holds(job.get("if"), all(self.results.values())):
                shards = job.get("strategy", {}).get("matrix", {}).get("shard", [0])
                passed = [self.job(job["steps"], branch, shard) for shard in shards]
                self.results[title] = all(passed)
        return all(self.results.values()), self.said

    def holds(self, condition, so_far):
        return {
            None: so_far,
            "always()": True,
            "always() && needs.images.result == 'success'": self.results.get("images"),
            "needs.trials.result != 'success'": so_far and not self.results.get("trials"),
        }[condition]

    def job(self, steps, branch, shard):
        runner, ok = copy.copy(self.repo), True
        runner.path = Path(tempfile.mkdtemp(dir=self.top))
        env = self.env | {
            "RUNNER_TEMP": str(self.top),
            "HUB": str(self.hub),
            "GITHUB_BASE_REF": "main",
        }
        for step in steps:
            action, given = step.get("uses", ""), step.get("with", {})
            if not self.holds(step.get("if"), ok):
                continue
            if "run" in step:
                script = STAND_INS + step["run"].replace("${{ matrix.shard }}", str(shard))
                result = finish(runner.spawn("bash", "-ec", script, env=env))
                ok, self.said = ok and not result.status, self.said + result.out + result.err
            elif "checkout" in action:
                runner.git("clone", "--branch", given.get("ref", branch), self.origin, ".")
            elif "upload-artifact" in action and (runner.path / given["path"]).exists():
                shutil.copytree(runner.path / given["path"], self.artifacts, dirs_exist_ok=True)
            elif "download-artifact" in action:
                shutil.copytree(self.artifacts, runner.path / given["path"], dirs_exist_ok=True)
        return ok


@pytest.mark.exhaustive
@needs_bwrap
def test_their_steps_survive_real_use(repo):
    for name in ("shared", "hello-file"):
        shutil.copytree(PROJECT / "examples" / name, repo.path / "examples" / name)
    shutil.copy(PROJECT / "examples/dataset.toml", repo.path / "examples")
    shutil.copy(PROJECT / "tests/bwrap_env.py", repo.path)
    write(repo.path, {"dodo.py": without_docker(FILES["dodo.py"])})
    repo.env |= {
        "PATH": f"{Path(sys.executable).parent}:{repo.env['PATH']}",
        "HOME": str(repo.path.parent),
    }
    stand_in_engine.install(repo)
    github = GitHub(repo)
    github.push()

    write(github.hub, {"down": ""})
    ok, said = github.run("release")
    assert not ok and said.count("played hello-file") == 1, said
    assert "harbor.lock" in repo.git("-C", github.origin, "ls-tree", "release")

    (github.hub / "down").unlink()
    calls(repo)
    ok, said = github.run("release")
    assert ok and "played" not in said, said
    assert not any(call.startswith("buildx build") for call in calls(repo))
    assert "### Added" in (github.hub / "v1.0.0").read_text()

    write(repo.path, {"examples/hello-file/README.md": "New.", "passes/forged.jsonl": ""})
    github.push("topic")
    ok, said = github.run("pull-request", "topic")
    assert ok and "reuse   hello-file" in said and "trials: 1 passed earlier" in said, said
    assert "forged" not in said
    repo.git("push", github.origin, "HEAD:main")
    assert not github.run("release")[0]
    assert github.results == {"images": False}
