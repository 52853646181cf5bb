"""What a trial gets from outside its task: variables, the environment's class and base images."""

import json

import pytest

import stand_in_engine
from harbor_publisher.proof.passes import PassesFolder
from support import task, write
from trial_rig import PRETENCE, fate, faults, gate, played, pretend, solved

VALUE = "hunter2"
COMPOSE = "environment/docker-compose.yaml"
STEP = "[[steps]]\nname = 's'\n"


def main(text):
    return {COMPOSE: f"services:\n  main:\n    {text}\n"}


def step(line):
    return {"task.toml": STEP + line, "steps/s/instruction.md": "S.", "tests/test.sh": "true"}


LEAKING = {
    "solution": {"task.toml": "solution.env.X = '${MINE}'"},
    "default": {"task.toml": "environment.env.X = '${MINE:-none}'"},
    "verifier": {"task.toml": "verifier.env.X = '${MINE}'"},
    "step": step("verifier.env.X = '${MINE}'"),
    "steps-container": step("verifier.environment.env.X = '${MINE}'"),
    "braces": main("command: echo ${MINE}"),
    "dollar": main("command: echo $$$MINE"),
    "nested": main("command: echo ${UNSET:-${MINE}}"),
    "escaped": main('command: "\\x24MINE"'),
    "list": main("environment: [MINE]"),
    "map": main("environment: {MINE: }"),
    "args": main("build: {args: [MINE]}"),
    "anchor": {COMPOSE: "x-a: &a {MINE: }\nservices: {main: {environment: {<<: *a}}}"},
    "secret": {COMPOSE: "secrets: {s: {environment: MINE}}"},
    "env-file": main("env_file: [{path: vars}]") | {"environment/vars": "A=1\r\nMINE\r\n"},
    "dot-env": main("command: echo $A") | {"environment/.env": "A=${MINE}\n"},
    "include": {COMPOSE: "include: [a/b.yaml]", "environment/a/b.yaml": "name: $MINE"},
    "extends": main("extends: {file: b.yaml}") | {"environment/b.yaml": "name: $MINE"},
    "anchor-twice": {COMPOSE: "x-a: &x 1\nx-b: &x [MINE]\nservices: {main: {environment: *x}}"},
    "unparsed": {COMPOSE: "services: ["},
    "tab": main("env_file: vars\t# Why.") | {"environment/vars": "MINE"},
    "second-document": {COMPOSE: "name: a\n---\ninclude: [b]", "environment/b": "name: $MINE"},
    "in-context": main("env_file: ${CONTEXT_DIR}/vars") | {"environment/vars": "MINE"},
    "labels": main("label_file: vars") | {"environment/vars": "A=$MINE"},
    "long-value": main("env_file: vars") | {"environment/vars": 'A="\n# $MINE"'},
    "project": {COMPOSE: "include: [{project_directory: p}]", "environment/p/.env": "A=$MINE"},
    "computed-name": main("environment: ['${UNSET:-MINE}']"),
    "computed-file": main("env_file: ${UNSET:-vars}") | {"environment/vars": "MINE"},
    "outside-file": main("env_file: [{path: ../../../.env.local, required: false}]"),
    "absolute-file": main("env_file: /srv/vars"),
    "no-cpus": main("command: echo ${CPUS}"),
    "verifiers-copy": main("environment: [MINE]")
    | {"task.toml": "environment.env.MINE = 'x'\nverifier.environment.cpus = 1"}
    | {"tests/verifier.py": None, "tests/test.sh": "true"},
}
SOUND = {
    "literal": {"task.toml": "environment.env.MINE = 'a ${MINE}'"},
    "unset": {"task.toml": "environment.env.X = '${UNSET:-none}'"},
    "doubled": main("command: echo $$MINE # or ${MINE}"),
    "given": main("environment: [MINE=1, 'A=${CONTEXT_DIR}', 'B=${CPUS}']")
    | {"task.toml": "environment.cpus = 1"},
    "comment": main("env_file: ${CONTEXT_DIR}/vars") | {"environment/vars": 'A="1"\n# $MINE'},
    "label": main("labels: {environment: MINE, args: $$MINE, env_file: /a}"),
    "own": main("environment: [MINE]") | {"task.toml": "environment.env.MINE = 'x'"},
}


def test_a_task_that_would_get_a_variable_is_not_played_and_the_others_are(repo):
    allowed = {"private-file": ["*/.env"], "unresolved-compose": ["*"], "unpublished-mount": ["*"]}
    pretend(repo, more=f"silence={allowed}")
    for id, files in (LEAKING | SOUND).items():
        repo.add(solved(id, more=files))
    result = repo.fails("trial", "format=json", env={"MINE": VALUE, "CPUS": "9"})
    assert faults(result) == dict.fromkeys(LEAKING, "host-variable")
    assert set(played(repo)) == SOUND.keys()
    assert "the variable MINE from this machine" in result.out
    assert f'"path": "src/list/{COMPOSE}", "line": 3' in json.dumps(result.dataset)
    assert VALUE not in result.out + result.err


def test_init_asks_about_harbors_boilerplate_only_if_it_is_set(repo):
    files = main("environment: ['TEST_DIR=${TEST_DIR}', 'A=${CPUS} ${MEMORY} ${MAIN_IMAGE_NAME}']")
    write(repo.path, {"tasks/a": task(files)})
    (repo.path / "dodo.py").unlink(missing_ok=True)
    assert "Trials(" not in repo.ok("harbor-init").out
    (repo.path / "dodo.py").unlink()
    assert 'Trials(env=["TEST_DIR"]' in repo.ok("harbor-init", env={"TEST_DIR": "/a"}).out


def test_a_pass_does_not_excuse_a_variable_that_env_local_now_sets(repo):
    pretend(repo)
    repo.add(solved("a", more=LEAKING["default"]))
    repo.ok()
    write(repo.path, {".env.local": f"export MINE='{VALUE}'\r\n"})
    result = repo.fails()
    assert result.codes == ["host-variable"]
    assert "MINE from .env.local" in result.err and 'add "MINE" to Trials(env=' in result.err
    pretend(repo, "env=['MINE']")
    repo.ok()
    assert played(repo) == ["a"] * 4


def test_a_value_in_the_setting_is_refused_and_not_shown(repo):
    pretend(repo, f"env=['MINE={VALUE}']")
    result = repo.fails()
    assert "takes only names" in result.err
    assert VALUE not in result.err


def test_another_value_replays_the_trials_that_get_it_unless_it_is_a_secret(repo):
    pretend(repo, "env=['LEVEL', 'HINT', 'HF_TOKEN', 'VENDOR']")
    config = "environment.env = {A = '${LEVEL}', B = '${HF_TOKEN}', API_KEY = '${VENDOR}'}\n"
    repo.add(solved("a", more={"task.toml": config + "solution.env.C = '${HINT}'"}) | solved("b"))
    first = dict.fromkeys(["LEVEL", "HINT", "HF_TOKEN", "VENDOR"], VALUE)
    repo.ok("passes=passes", env=first)
    played(repo)
    why = repo.doit("info", "trial:src", env=first | {"LEVEL": "2"}).out
    assert "the variable LEVEL changed" in why
    for name, trials in {"HF_TOKEN": 0, "VENDOR": 0, "HINT": 1, "LEVEL": 2}.items():
        repo.ok("passes=passes", env=first | {name: "other"})
        assert played(repo) == ["a"] * trials
    repo.ok(env=first)
    assert played(repo) == []
    stored = [*repo.path.glob("passes/*"), *repo.path.glob(".doit.db*")]
    assert not any(VALUE.encode() in file.read_bytes() for file in stored)


def test_a_failure_under_another_value_makes_no_task_flaky(repo):
    pretend(repo, "env=['MINE']")
    repo.add(solved("a", more=LEAKING["default"]))
    fate(repo, "a", "0")
    repo.fails(env={"MINE": "bad"})
    assert repo.ok(env={"MINE": "good"}).codes == []


def test_a_publish_without_the_variable_knows_what_the_trials_found(repo):
    pretend(repo, "env=['MINE'], on='request'")
    repo.add(solved("a", "b", more=LEAKING["default"]))
    write(repo.path, {"fate-a": "0", "nop-b": "0.5"})
    repo.fails("trial", env={"MINE": "1"})
    assert faults(repo.fails("format=json")) == {"a": "trial-failed", "b": "nop-scores"}
    repo.ok("trial", env={"MINE": "2"})
    repo.ok()


def test_a_grade_gives_a_verifier_no_variable_that_is_not_named_and_shows_no_secret(repo):
    verifier = "import os\nverify = lambda: int(os.environ['X'])"
    files = {"task.toml": "verifier.env.X = '${MY_KEY}'", "tests/verifier.py": verifier}
    repo.add(solved("a", more=files))
    env = {"MY_KEY": VALUE * 2}
    for words in ([], ["only=a", "workspace=src"]):
        assert repo.fails("grade", *words, env=env).codes == ["host-variable"]
    pretend(repo, "env=['MY_KEY']")
    for words in ([], ["only=a", "workspace=src"]):
        shown = repo.fails("grade", *words, env=env).err
        assert "[REDACTED]" in shown and VALUE not in shown


@pytest.mark.exhaustive
def test_a_secret_that_a_failed_solution_prints_is_neither_shown_nor_kept(repo):
    gate(repo, "env=['MY_KEY']")
    files = {"task.toml": "solution.env.X = '${MY_KEY}'", "solution/solve.sh": 'echo "got $X"'}
    repo.add(solved("a", more=files))
    result = repo.fails("trial", env={"MY_KEY": VALUE * 60})
    assert "got [REDACTED]" in result.err and VALUE not in result.err
    kept = [file for file in repo.path.rglob("*") if file.is_file()]
    assert "oracle.txt" in [file.name for file in kept]
    assert not any(VALUE.encode() in file.read_bytes() for file in kept)


def test_a_pass_without_inputs_stays_valid_and_then_sees_a_change(repo):
    pretend(repo, "env=['MINE']")
    repo.add(solved("a", more=LEAKING["default"]))
    repo.ok("passes=new")
    old = PassesFolder(str(repo.path / "old"))
    for verdict in PassesFolder(str(repo.path / "new")).read()[0]:
        old.write(verdict._replace(note={"reward": verdict.reward}))
    other = repo.clone(state=False)
    for value, trials in [("1", 0), ("1", 0), ("2", 2)]:
        other.ok(f"passes={repo.path}/old", env={"MINE": value})
        assert played(other) == ["a"] * trials


def test_an_edit_of_the_environments_class_or_of_what_it_imports_replays(repo):
    pretend(repo)
    modules = {
        "noting.py": "import os\nfrom aids import one\n",
        "aids/one.py": "def f():\n    from .two import x\n",
        "aids/two.py": "x = 1\n",
        "aids/unused.py": "",
    }
    write(repo.path, modules)
    repo.add(solved("a"))
    repo.ok()
    played(repo)
    for path, text in modules.items():
        write(repo.path, {path: f"{text}# Edited.\n"})
        repo.ok()
        assert played(repo) == ([] if "unused" in path else ["a", "a"])


# This engine notes each question. The files `local` and `registry` hold its answers.
DOCKER = """#!/bin/sh
echo "$1" >>asked
case $1 in image) cat local ;; buildx) cat registry ;; esac
"""


@pytest.fixture
def on_a_tag(repo):
    (write(repo.path / "bin", {"docker": DOCKER}) / "docker").chmod(0o755)
    repo.env["PATH"] = f"{repo.path}/bin:{repo.env['PATH']}"
    repo.declare("trials=Trials(), lock='harbor.lock'", PRETENCE)
    for id, image in {"a": "base:1", "b": "base:1", "pinned": f"base@sha256:{'0' * 64}"}.items():
        files = {"environment/Dockerfile": f"FROM {image}\n", "task.toml": f"task.name = 'o/{id}'"}
        repo.add(solved(id, more=files))
    return repo


def answer(repo, **digests):
    for name, letters in digests.items():
        write(repo.path, {name: " ".join(f"sha256:{letter * 64}" for letter in letters)})


def asked(repo):
    questions = (repo.path / "asked").read_text().split()
    (repo.path / "asked").unlink()
    return [question for question in questions if question != "info"]


def test_a_tag_that_names_another_image_replays_its_tasks(on_a_tag):
    repo = on_a_tag
    answer(repo, local="a")
    repo.ok()
    played(repo)
    repo.ok()
    assert (played(repo), asked(repo)) == ([], ["image", "image"])
    answer(repo, local="b")
    assert "the image base:1 changed" in repo.doit("info", "trial:src").out
    repo.ok()
    assert played(repo) == ["a", "a", "b", "b"]


@pytest.mark.parametrize("service", ["image: base:1", "build: db"])
def test_the_tag_of_a_compose_service_is_followed(on_a_tag, service):
    repo = on_a_tag
    files = {
        COMPOSE: f"services:\n  db:\n    {service}\n",
        "environment/db/Dockerfile": "FROM base:1",
    }
    repo.add({f"pinned/{path}": text for path, text in files.items()})
    for digest in "ab":
        answer(repo, local=digest)
        repo.ok()
        assert played(repo).count("pinned") == 2


def test_a_base_on_a_tag_that_moved_is_built_again_and_its_tasks_are_played(repo):
    stand_in_engine.install(repo)
    bases = "[Base('mid', 'mid/Dockerfile'), Base('low', 'low/Dockerfile')]"
    pretend(repo, more=f"images=Images(bases={bases})")
    write(repo.path, {"mid/Dockerfile": "FROM low\n", "low/Dockerfile": "FROM outside:1\n"})
    repo.add(solved("a", more={"environment/Dockerfile": "FROM mid\n"}))
    for digest, times in [("a", 2), ("a", 0), ("b", 2)]:
        write(repo.path.parent, {"tag-outside:1": f"sha256:{digest * 64}"})
        repo.ok()
        builds = [call for call in stand_in_engine.calls(repo) if call.startswith("buildx build")]
        assert (len(played(repo)), len(builds)) == (times, times)


def test_the_registry_is_asked_before_a_trial_and_by_a_release(on_a_tag):
    repo = on_a_tag
    answer(repo, registry="a")
    repo.ok()
    assert (len(played(repo)), asked(repo)) == (6, ["image", "buildx"])
    answer(repo, local="fa")  # A pulled image has an id, and the registry's digest.
    repo.ok()
    (repo.path / "local").unlink()
    answer(repo, registry="b")
    repo.ok()
    assert (played(repo), asked(repo)) == ([], ["image", "image"])
    assert "cannot tell" not in repo.ok("release").out
    assert played(repo) == ["a", "a", "b", "b"]
    (repo.path / "registry").unlink()
    assert "cannot tell which image these tags name now: base:1" in repo.ok("release").out
    assert played(repo) == []
