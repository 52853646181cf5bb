"""The manual's GitHub workflows: checked by actionlint, and their shell steps run for real."""

import copy
import json
import re
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import pytest
import yaml

import stand_in_engine
from repo import IMPORTS, finish
from stand_in_engine import calls
from support import PROJECT, names, needs, needs_bwrap, rig, task, write
from test_docs import GIT, files_of, page, without_docker

FILES = files_of("ci.md")
[IMAGES] = re.findall(r"Dataset\(\.\.\., (images=.*)\)", page("ci.md"))

# A release is a folder in $HUB with its assets, and its title, notes and target in dot files.
GH = r"""#!/bin/bash
set -e
verb=$2 release=$HUB/$3 assets=()
shift 3
declare -A option
while [ $# -gt 0 ]; do
    case $1 in
    --draft | --draft=false | --prerelease | --yes) option[$1]=1 && shift ;;
    --*) option[$1]=$2 && shift 2 ;;
    *) assets+=("$1") && shift ;;
    esac
done
[ -n "$GH_TOKEN" ]
case $verb in view | download) ;; *) [ "$GH_TOKEN" = write ] ;; esac
[ "$verb" = create ] || [ -d "$release" ]
case $verb in
view)
    jq -n --arg name "$(cat "$release/.title")" '{$name, assets: $ARGS.positional}' \
        --args $(ls "$release") | jq -r "${option[--jq]}" ;;
download)
    if [ "${option[--output]}" = - ]; then exec cat "$release/${option[--pattern]}"; fi
    mkdir -p "${option[--dir]}"
    cp "$release"/* "${option[--dir]}" ;;
upload)
    for file in "${assets[@]}"; do [ ! -e "$release/${file##*/}" ]; cp "$file" "$release"; done ;;
create)
    mkdir "$release"
    cp "${assets[@]}" "$release"
    if [ -n "${option[--prerelease]}" ]; then exit; fi
    [ -n "${option[--draft]}" ]
    cp "${option[--notes-file]}" "$release/.notes"
    echo "${option[--title]}" >"$release/.title"
    echo "${option[--target]}" >"$release/.target" ;;
edit) [ -n "${option[--draft=false]}" ]; mv -T "$release" "$HUB/${option[--tag]}" ;;
delete) rm -r "$release" ;;
*) exit 2 ;;
esac
"""


def workflows(settings=""):
    """The page's files, with these settings in dodo.py, and with trials in bubblewrap."""
    settings = f'lock="harbor.lock", trials=Trials("docker", on="release"), {settings}\n'
    return FILES | {"dodo.py": IMPORTS + FILES["dodo.py"].replace('lock="harbor.lock",', settings)}


def test_they_pass_actionlint(repo):
    actionlint = Path(rig("actionlint", "actionlint"))
    write(repo.path, FILES)
    repo.git("init")
    assert repo.run(actionlint, "-shellcheck", actionlint.with_name("shellcheck")).out == ""


def test_every_archive_keeps_exact_file_times():
    commands = re.findall(r"^\s*tar .*", page("ci.md"), re.MULTILINE)
    assert commands and all("--format=posix" in command for command in commands)


def test_the_commit_script_stops_at_a_nested_repository(repo):
    write(repo.path, {"dist/harbor/a/environment/repo/.git/HEAD": ""})
    result = finish(repo.spawn("sh", "-c", FILES["commit.sh"]))
    assert result.status == 1 and "git cannot store" in result.out


@pytest.mark.parametrize("locks", [["harbor.lock"], ["harbor.lock", "images.lock"]])
def test_the_changelogs_steps_bring_the_locks_to_main(repo, locks):
    changelog = (PROJECT / "CHANGELOG.md").read_text().partition("### Leaving the `release`")[2]
    steps = re.search(r"```sh\n(.*?)```", changelog, re.DOTALL)[1]
    if "images.lock" not in locks:
        steps = re.sub(r".*only if you have.*\n", "", steps)
    repo.declare("lock='harbor.lock', trials=Trials(on='request')")
    repo.add({"a": task(name="org/a")})
    github = GitHub(repo, {"dodo.py": (repo.path / "dodo.py").read_text()})
    shutil.rmtree(github.hub / "passes")
    repo.git("switch", "--create", "release")
    repo.ok("release")
    github.push(dict.fromkeys(["passes/1.jsonl", *locks[1:]], ""), "release")
    repo.git("switch", "main")
    repo.git("remote", "add", "origin", github.origin)

    said = repo.run("bash", "-ec", steps, env={"GH_TOKEN": "write", **GIT}).out
    assert "1.0.0: no change" in said
    assert repo.git("diff", "--name-only", "origin/main", "origin/locks").split() == locks
    assert repo.git("status", "--porcelain") == ""
    assert "1.jsonl" in names(github.hub / "passes")


class GitHub:
    """Runs each job in a new clone of `origin`, whose `main` refuses a workflow's push."""

    def __init__(self, repo, files):
        self.repo, self.top = repo, repo.path.parent
        self.origin, self.hub = self.top / "origin", self.top / "hub"
        write(self.hub, {"passes/.title": "passes"})
        programs = write(self.top / "programs", {"gh": GH, "pip": "#!/bin/sh\n"})
        for program in programs.iterdir():
            program.chmod(0o755)
        path = f"{programs}:{Path(sys.executable).parent}:{repo.env['PATH']}"
        repo.env |= {"PATH": path, "HOME": str(self.top), "HUB": str(self.hub)}
        stand_in_engine.install(repo)

        for name in ("shared", "hello-file"):
            shutil.copytree(PROJECT / "examples" / name, repo.path / "examples" / name)
        shutil.copy(PROJECT / "examples/dataset.toml", repo.path / "examples")
        shutil.copy(PROJECT / "tests/helpers/bwrap_env.py", repo.path)
        write(repo.path, files | {"dodo.py": without_docker(files["dodo.py"])})
        write(repo.path, {".gitignore": ".doit.db*\n__pycache__/\n/dist/\n"})
        repo.git("init", "--bare", "--initial-branch=main", self.origin)
        hook = '#!/bin/sh\n[ "$1" != refs/heads/main ] || [ -z "$GITHUB_ACTOR" ]\n'
        (write(self.origin, {"hooks/update": hook}) / "hooks/update").chmod(0o755)
        repo.git("init", "--initial-branch=main")
        self.push()

    def push(self, files=(), branch="main"):
        write(self.repo.path, dict(files))
        self.repo.git("add", ".")
        self.repo.git("commit", "-m", "Work")
        self.repo.git("push", self.origin, f"HEAD:refs/heads/{branch}")

    def merge(self, branch):
        self.repo.git("pull", "--no-rebase", "--no-edit", self.origin, branch)
        self.repo.git("push", self.origin, "HEAD:main")

    def run(self, name, branch="main", ok=True, event="workflow_dispatch"):
        """Runs a workflow, which must pass or fail as `ok` says. Returns all that it printed."""
        workflow = yaml.safe_load((self.repo.path / f".github/workflows/{name}.yml").read_text())
        conditions = None, f"github.event_name == '{event}'"
        [job] = (job for job in workflow["jobs"].values() if job.get("if") in conditions)
        self.said = ""
        shards = job.get("strategy", {}).get("matrix", {}).get("shard", [0])
        passed = [self.job(workflow, job["steps"], branch, shard) for shard in shards]
        assert all(passed) == ok, self.said
        return self.said

    def job(self, workflow, steps, branch, shard):
        runner, ok = copy.copy(self.repo), True
        runner.path, temp = (Path(tempfile.mkdtemp(dir=self.top)) for _ in range(2))
        values = {"github.token": workflow["permissions"]["contents"], "matrix.shard": str(shard)}
        values |= {"inputs.reuse": "", "inputs.refresh": ""}
        given = {"GITHUB_ACTOR": "t", "GITHUB_BASE_REF": "main", "RUNNER_TEMP": str(temp)}
        given |= {"GITHUB_STEP_SUMMARY": str(temp / "summary"), "GH_TOKEN": ""}

        def filled(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: values[found[1]], text)

        for step in steps:
            if not {None: ok, "always()": True}[step.get("if")]:
                continue
            if "run" in step:
                env = given | workflow.get("env", {}) | step.get("env", {})
                env = {name: filled(value) for name, value in env.items()}
                result = finish(runner.spawn("bash", "-ec", filled(step["run"]), env=env))
                ok = ok and result.status == 0
                self.said += result.out + result.err
            elif "checkout" in step["uses"]:
                options = step.get("with", {})
                depth = [] if options.get("fetch-depth") == 0 else ["--depth=1"]
                ref = options.get("ref", branch)
                runner.git("clone", *depth, "--branch", ref, f"file://{self.origin}", ".")
        return ok

    def released_task(self, tag):
        with tarfile.open(self.hub / tag / "harbor.tar.gz") as archive:
            return tomllib.load(archive.extractfile("harbor/hello-file/task.toml"))


def real_steps(test):
    return pytest.mark.exhaustive(needs_bwrap(needs("jq")(test)))


@real_steps
def test_a_pull_request_fails_for_the_task_that_it_breaks_and_no_other(repo):
    github = GitHub(repo, workflows())
    github.push({"examples/hello-file/solution/solve.sh": "#!/bin/sh\ntrue\n"}, "topic")
    said = github.run("pull-request", "topic", ok=False)
    assert "reuse   hello-file" in said and "title=oracle-failed" in said
    github.merge("topic")
    github.push({"examples/hello-file/README.md": "New."}, "topic")
    said = github.run("pull-request", "topic")
    assert "reuse   hello-file" in said and "1 not played (not changed)" in said


@real_steps
def test_a_release_reaches_users_only_with_its_lock_on_main(repo):
    github = GitHub(repo, workflows())
    assert "played hello-file" in github.run("release")
    assert names(github.hub) == ["next", "passes"]

    # A second run replaces the draft, so the first one's lock must not publish it.
    repo.git("fetch", github.origin, "next-release:first")
    github.push({"examples/hello-file/README.md": "One."})
    assert "played hello-file" not in github.run("release")
    repo.git("push", github.origin, "first")
    github.run("release", "first", ok=False, event="push")

    assert "played hello-file" not in github.run("pull-request", "next-release")
    github.push({"examples/hello-file/README.md": "Two."})
    github.merge("next-release")
    github.run("release", event="push")
    assert names(github.hub) == ["passes", "v1.0.0"]
    assert github.released_task("v1.0.0")["task"]["version"] == "1.0.0"
    assert "hello-file" in (github.hub / "v1.0.0/.notes").read_text()
    target = (github.hub / "v1.0.0/.target").read_text().strip()
    assert repo.git("show", f"{target}:examples/hello-file/README.md") == "One."
    [dataset] = json.loads(repo.ok("diff", "format=json").out)["datasets"]
    assert dataset["versions"] == {"from": "1.0.0", "to": "1.0.1"}

    github.run("release")
    github.merge("next-release")
    github.run("release", event="push")
    assert github.released_task("v1.0.1")["task"]["version"] == "1.0.1"
    assert "Nothing has changed" in github.run("release")
    assert names(github.hub) == ["passes", "v1.0.0", "v1.0.1"]


@real_steps
def test_a_release_plays_nothing_after_the_shards_which_trust_no_committed_state(repo):
    github = GitHub(repo, workflows())
    repo.ok("trial")
    repo.git("add", "--force", ".doit.db.harbor")
    github.push()
    assert github.run("trials").count("played hello-file") == 1
    assert "trials: 1 passed earlier" in github.run("release")


@real_steps
def test_a_release_waits_for_its_images_lock_to_reach_main(repo):
    github = GitHub(repo, workflows(IMAGES))
    github.run("images")
    assert "error[unpinned]" in github.run("release", ok=False)
    github.merge("next-images")
    calls(repo)
    github.run("images")
    github.run("release")
    made = calls(repo)
    assert made.count("login ghcr.io --username t --password-stdin") == 1
    assert not any(call.startswith("buildx build") for call in made)
    image = github.released_task("next")["environment"]["docker_image"]
    assert image.startswith("ghcr.io/acme/bench@sha256:")

    # A pull request cannot push an image, so it must pass with one that is not pinned yet.
    dockerfile = "FROM python:3.12-slim\nWORKDIR /app\nRUN true\n"
    github.push({"examples/shared/environment/Dockerfile": dockerfile}, "topic")
    assert "played hello-file" in github.run("pull-request", "topic")
