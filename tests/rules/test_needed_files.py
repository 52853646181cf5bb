"""A file that a task needs and would not get, and results that a publish must not delete."""

import pytest

from support import codes, let_the_clock_tick, publish, refusal, task, write

STEP = {
    "task.toml": 'verifier.environment_mode = "separate"\n[[steps]]\nname = "s"\n',
    "steps/s/instruction.md": "Step.",
    "steps/s/tests/test.sh": "true",
}


def test_a_copy_of_bytecode_is_one_error_whose_way_out_works(src):
    files = {"environment/a.pyc": "", "environment/Dockerfile": "FROM x\nCOPY a.pyc /app/"}
    text = refusal(src, {"a": task(files)})
    assert codes(text) == ["dropped-copy-source"] and "silence" not in text
    line = "COPY a.pyc.bin /app/a.pyc"
    assert line in text
    (src / "a/environment/a.pyc").rename(src / "a/environment/a.pyc.bin")
    out = publish(src, {"a/environment/Dockerfile": f"FROM x\n{line}"})
    assert (out / "a/environment/a.pyc.bin").exists()


@pytest.mark.parametrize("path", ["src/a/tests/x.pyc", "layer/tests/x.pyc", "lib/x.pyc"])
def test_new_bytecode_is_noticed(repo, path):
    write(repo.path, {"src/a": task(), "layer/tests/x": "", "lib/x": ""})
    repo.declare("shared=[Shared('layer'), Shared('lib', into='tests/lib')]")
    let_the_clock_tick()
    repo.ok("publish")
    write(repo.path, {path: ""})
    assert repo.fails("publish").codes == ["dropped-bytecode"]


def composed(service):
    compose = f"services:\n  main:\n    {service}\n"
    files = {"environment/docker-compose.yaml": compose, "environment/here/x": "", "data/x": ""}
    return {"a": task(files), "common/x": ""}


@pytest.mark.parametrize(
    "service",
    [
        "volumes: ['../data:/data:ro']",
        "volumes: [{type: bind, source: ../../common, target: /c}]",
        "env_file: ../data/x",
        "build: {context: ../data}",
        "build: {dockerfile: ../data/x}",
        *(
            f"volumes: ['{path}:/a']"
            for path in ("/srv/absent", "~/a", "${D}/data", "../../absent")
        ),
        *(f"volumes: ['{path}:/a']" for path in ("/devel", "/run/../home", "${D:-/srv}")),
    ],
)
def test_a_compose_file_that_uses_what_stays_behind(src, service):
    assert codes(refusal(src, composed(service))) == ["unpublished-mount"]


def test_mounts_that_work_in_the_output(src):
    volumes = ["..:/t", "./here:/h", "../tests:/x", "data:/d", "../absent:/a"]
    volumes += ["${HOST_AGENT_LOGS_PATH}/a:/l", "${CONTEXT_DIR}/here:/c", "${D:-./here}:/v"]
    volumes += ["/dev/shm:/1", "/sys:/2", "/proc/a:/3", "/run:/4", "/var/run/a:/5", "$D/a.sock:/6"]
    assert (publish(src, composed(f"volumes: {volumes}")) / "a/task.toml").exists()


def test_the_image_of_a_steps_verifier_gets_the_copy_check(src):
    text = refusal(src, {"a": task(STEP | {"steps/s/tests/Dockerfile": "FROM x\nCOPY lost /"})})
    assert codes(text) == ["missing-copy-source"]
    assert "steps/s/tests/Dockerfile:2" in text


@pytest.mark.parametrize("command", ["publish", "clean"])
@pytest.mark.parametrize("change", ["nothing", "edit both", "remove"])
def test_results_in_a_published_task_are_moved_and_not_deleted(repo, command, change):
    repo.add({"a": task(), "b": task()})
    repo.ok("publish")
    write(repo.out, {"a/jobs/1/result.json": "paid", "a/__pycache__/x.pyc": ""})
    if change == "edit both":
        repo.add({"a/instruction.md": "New.", "b/instruction.md": "New."})
    elif change == "remove":
        (repo.src / "a").rename(repo.path / "gone")
    assert "note: left" in repo.ok(command).err
    [kept] = (repo.path / ".out.publish/left").glob("*/*")
    assert (kept / "1/result.json").read_text() == "paid"
    assert command == "clean" or repo.is_current()


def test_a_shared_file_that_every_task_overrides(repo):
    layer = {"tests/test.sh": "true", "tests/data": "", "task.toml": ""}
    write(repo.path, {"layer": layer, "src/a": task({"tests/data": ""}), "src/b": task()})
    repo.declare("shared=[Shared('layer')]")
    result = repo.ok("publish")
    assert result.codes == ["overridden-shared-file"]
    assert result.err.count("layer/") == 1 and "layer/tests/test.sh" in result.err
    (repo.src / "b/tests/test.sh").unlink()
    assert repo.ok("publish").codes == []


@pytest.mark.parametrize("table", ["configs", "secrets"])
def test_a_compose_file_whose_config_or_secret_stays_behind(src, table):
    text = f"init: true\n{table}:\n  one:\n    file: ../data/x"
    assert codes(refusal(src, composed(text))) == ["unpublished-mount"]
