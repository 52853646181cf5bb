"""Shared layers and row folders."""

import tomllib
from pathlib import Path

import pytest

from support import (
    FOLDER,
    TEST_SH,
    VERIFIER,
    files,
    gym_task,
    identities,
    let_the_clock_tick,
    names,
    task,
    template,
    tree,
    write,
)

BARE = task({"tests/test.sh": None, "environment/Dockerfile": None})
BASE = {"tests/test.sh": TEST_SH, "environment/Dockerfile": "FROM scratch\n"}


def layered(repo, *layers, **content):
    repo.declare(f"shared=[{', '.join(f'Shared({layer})' for layer in layers)}]")
    write(repo.path, content)


def test_a_higher_layer_wins_and_only_a_files_users_are_rebuilt(repo):
    layers = "'base'", "'gpu', select=['gpu-*']", "'lib', into='tests/lib'"
    layered(
        repo,
        *layers,
        base=BASE | {".env": ""},
        gpu={"environment/Dockerfile": "FROM gpu\n"},
        lib={"x.py": "", "__pycache__/x.pyc": ""},
    )
    repo.add({"a": BARE, "gpu-1": BARE, "own": task({"tests/test.sh": "#!/bin/sh\n"})})
    let_the_clock_tick()
    assert repo.ok().err == ""
    assert files(repo.out / "a") == {*task(), "tests/lib/x.py"}
    assert (repo.out / "gpu-1/environment/Dockerfile").read_text() == "FROM gpu\n"
    before = identities(repo.out / "own")
    for edit, built in [
        ({"base/tests/test.sh": f"{TEST_SH}# New\n"}, ["a", "gpu-1"]),
        ({"base/environment/Dockerfile": "FROM new\n"}, ["a"]),
        ({"gpu/tests/new": ""}, ["gpu-1"]),
    ]:
        write(repo.path, edit)
        assert repo.built() == built
        assert tree(repo.out) == repo.from_nothing()[1]
    assert identities(repo.out / "own") == before
    assert "'tests/test.sh': 'base/tests/test.sh'" in repo.doit("info", "stage:src/a").out


def test_task_toml_merges_by_key(repo):
    shared = "[agent]\ntimeout_sec = 1\n[metadata]\ntags = ['x']\nteam = 'y'\n"
    whole = "metadata = { tags = [], team = 'z' }\r\nagent.timeout_sec = 2"
    layered(repo, "'base'", base={"task.toml": shared})
    repo.add(
        {
            "a": task({"task.toml": "# Mine\n[metadata]\ntags = [] # none\n"}),
            "b": task({"task.toml": whole}),
        }
    )
    repo.ok()
    merged = '# Mine\n[metadata]\ntags = [] # none\nteam = "y"\n\n[agent]\ntimeout_sec = 1\n'
    assert (repo.out / "a/task.toml").read_text() == merged
    assert (repo.out / "b/task.toml").read_bytes() == whole.encode()
    write(repo.path, {"base/task.toml": shared.replace("'x'", "'new'")})
    assert repo.built() == []
    write(repo.path, {"base/task.toml": shared.replace("1", "'soon'")})
    assert "--> base/task.toml:2 (task a)" in repo.fails().err


def test_a_fault_in_a_layer_is_told_once_at_its_place(repo):
    layered(repo, "'base'", base=BASE | {"tests/test.sh": "#!/bin/sh\ntrue\r\n"})
    repo.add({"a": BARE, "b": BARE})
    result = repo.fails()
    assert result.codes == ["crlf-script"]
    assert "--> base/tests/test.sh:2 (task a and 1 more)" in result.err


@pytest.mark.parametrize(
    ("layer", "content", "code", "said"),
    [
        ("'x'", {"tests/test.sh/y": ""}, "path-clash", "x/tests/test.sh"),
        ("'x', into='tests/test.sh/y'", "", "path-clash", "src/a/tests/test.sh"),
        ("'x'", {"tests/y": Path("/")}, "link", "x/tests/y"),
        ("'x', into='tests/y'", Path("/etc/passwd"), "link", "--> x"),
        ("'x'", Path("src"), "link", "--> x"),
        ("'x'", None, "bad-layer", "does not exist"),
        ("'x'", "", "bad-layer", "is a file"),
        ("'x', into='instruction.md'", FOLDER, "bad-layer", "is a folder"),
        ("'.', into='tests/all'", None, "bad-output", "overlaps"),
        *(
            (f"'x', into={into!r}", "", "bad-setting", "into")
            for into in ("lib", "tests/../x", "/tests")
        ),
        ("'x'", {"README.template.md": "{{ y }}"}, "missing-field", "lacks 'y'"),
    ],
)
def test_a_bad_layer(repo, layer, content, code, said):
    layered(repo, layer, x=content)
    repo.add({"a": task()})
    result = repo.fails()
    assert result.codes == [code]
    assert said in result.err


def test_a_layers_folder_is_no_task_in_any_dataset(repo):
    other = "Dataset('src', 'other', 'other', shared=[Shared('src/base')])"
    repo.dodo(f"task_publish = harbor_rules(Dataset('src', 'out'), {other})")
    repo.add({"a": task(), "base": task()})
    repo.ok()
    assert names(repo.out) == names(repo.path / "other") == ["a"]


def test_the_datasets_verifier_may_import_a_library_that_a_layer_adds(repo):
    layered(repo, "'src/lib.py', into='tests/lib.py'")
    rows = template({"tests/verifier.py": None, "rows/r1/tests/expected": ""})
    repo.add({"a": gym_task({"tests/verifier.py": None}), "t": rows, "lib.py": ""})
    repo.add({"verifier.py": f"import lib\n{VERIFIER}"})
    assert repo.ok().err == ""
    for id in ("a", "r1"):
        assert {"lib.py", ".ng/verifier.py", "test.sh"} <= files(repo.out / id / "tests")


def test_template_files_are_rendered_for_task_folders(repo):
    base = {"instruction.template.md": "{{ task_id }}: {{ n }}", "task_data.json": '{"n": 1}'}
    layered(repo, "'base'", base=base | {"task.template.toml": "task.name = 'org/{{ task_id }}'"})
    own = {"tests/n.template": "{{ n }}", "tests/nginx.template": "{{ host }}"}
    repo.add(
        {"a": task({"instruction.md": None}), "b": task({"task_data.json": '{"n": 2}', **own})}
    )
    repo.add({"task_data.py": "import pydantic\nclass TaskData(pydantic.BaseModel): n: int"})
    repo.ok()
    assert (repo.out / "a/instruction.md").read_text() == "a: 1"
    assert (repo.out / "b/instruction.md").read_text() == "Do it.\n"
    assert (repo.out / "b/tests/n").read_text() == "2"
    assert (repo.out / "b/tests/nginx.template").read_text() == "{{ host }}"
    assert tomllib.loads((repo.out / "a/task.toml").read_text())["task"]["name"] == "org/a"


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_shared_file_is_hashed_once_a_run(repo, workers):
    spy = """import os, harbor_publisher.model.entries as module
def hash_file(path, usual=module._hash_file):
    os.write(2, f"hashed {os.path.relpath(path)}\\n".encode())
    return usual(path)
module._hash_file = hash_file
import harbor_publisher.model.write as module
def blocks(entry, usual=module._blocks):
    assert entry.size < 100_000
    return usual(entry)
module._blocks = blocks"""
    big = bytes(range(256)) * 1000
    layered(repo, "'base'", base={"tests/big": big})
    repo.add({"a": task(), "t": template({"environment/big": big})})
    said = repo.ok("-n", workers, before=spy).err.splitlines()
    assert sorted(line for line in said if "big" in line) == [
        "hashed base/tests/big",
        "hashed src/t/environment/big",
    ]
    assert (repo.out / "r2/tests/big").read_bytes() == big
    assert (repo.out / "r2/environment/big").read_bytes() == big
