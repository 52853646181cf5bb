"""What `only=` takes."""

import pytest

from support import rows, task, template


def chosen(repo, word, **options):
    args = "-f", repo.path / "dodo.py", "preview", f"only={word}", "format=json"
    folders = repo.ok(*args, **options).dataset["folders"]
    return sorted(folder.rpartition("/")[2] for folder in folders)


@pytest.fixture
def mixed(repo):
    repo.add({"a": task(), "ab": task(), "g/[x]": task(), "g/x": task(), "g/k=v": task()})
    repo.add({"t": template({"rows/r1/README.md": ""})})
    return repo


def test_a_path_as_a_shell_completes_it(mixed):
    for word, ids in {
        "src/a": ["a"],
        "./src/a/": ["a"],
        f"{mixed.src}/a/tests/test.sh": ["a"],
        "src/g/[x]/": ["[x]"],
        "src/g/,!src/g/x/": ["[x]", "k=v"],
        "src/t/tasks.jsonl": ["r1", "r2"],
        "src/t/rows/r1/": ["r1"],
        "src/t/r2": ["r2"],
        "out/ab/": ["ab"],
        "out/a*": ["a", "ab"],
        ".out.publish/preview/ab": ["ab"],
    }.items():
        assert chosen(mixed, word) == ids, word


def test_a_path_from_where_the_shell_stands(mixed):
    assert chosen(mixed, "../ab/", cwd=mixed.src / "a") == ["ab"]
    assert chosen(mixed, ".", cwd=mixed.src / "a") == ["a"]
    assert chosen(mixed, "t/r2", cwd=mixed.src) == ["r2"]


def test_what_doit_lists(mixed):
    listed = [word for word in mixed.ok("list", "--all", "-q").out.split() if ":src/" in word]
    found = [chosen(mixed, word) for word in listed]
    assert found == [[id] for id in ("[x]", "a", "ab", "k=v", "r1", "r2", "x")]


@pytest.mark.parametrize("word", ["t/", "src/t/", "t/*"])
@pytest.mark.parametrize(
    ("row", "code"),
    [("{broken\n", "bad-row"), ('{"answer": 1}\n', "bad-task-id"), (rows("z"), "duplicate-id")],
)
def test_a_template_is_taken_with_its_broken_rows(repo, word, row, code):
    repo.add({"a": task(), "t": template({"tasks.jsonl": rows("r1") + row}), "z": task()})
    assert repo.fails("check", f"only={word}").codes == [code]
    repo.ok("check", "only=a")
