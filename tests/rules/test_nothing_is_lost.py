"""No mistake on the command line costs passes that were paid for, or an output."""

import pytest

from support import tree, write
from trial_rig import pretend, solved


@pytest.fixture
def passed(repo):
    pretend(repo)
    repo.add(solved("a", "b"))
    assert replayed(repo) == ["a", "b"]
    return repo


def replayed(repo, *flags):
    return repo.ok("run", *flags, "publish", "format=json").dataset["played"]


@pytest.mark.parametrize(
    "command",
    [
        "forget trial only=a",
        "forget trial onyl=a",
        "forget --all shard=1/2",
        "clean only=a",
        "ignore publish only=a",
        "list against=main",
        "info publish only=a",
        "status against=main",
        "trial workspace=src",
    ],
)
def test_a_variable_that_the_command_does_not_use_is_an_error(passed, command):
    assert passed.fails(*command.split()).codes == ["bad-variable"]
    assert replayed(passed) == []


@pytest.mark.parametrize("backend", ["json", "sqlite3"])
def test_a_run_with_another_backend_keeps_the_passes_and_its_forget_drops_them(passed, backend):
    assert replayed(passed, "--backend", backend) == []
    assert replayed(passed) == []
    passed.ok("forget", "--backend", backend, "trial")
    assert replayed(passed) == ["a", "b"]


def test_forgetting_trials_drops_those_of_a_dataset_that_was_renamed(passed):
    pretend(passed, more="name='new'")
    passed.ok("forget", "trial")
    assert replayed(passed) == ["a", "b"]


@pytest.mark.parametrize(
    "folder", ["src/a/tests/passes", "src/a/passes", "out/passes", ".out.publish/p", "shared/tests"]
)
def test_a_folder_of_passes_that_would_be_published_or_deleted_is_refused(passed, folder):
    pretend(passed, more="shared=Shared('shared')")
    write(passed.path, {"shared/README.md": ""})
    before = tree(passed.src)
    assert passed.fails("-a", "trial", f"passes={folder}").codes == ["bad-variable"]
    assert tree(passed.src) == before


def test_a_repo_that_is_one_task_keeps_its_passes_beside_that_tasks_files(repo):
    pretend(repo)
    write(repo.path, solved("a")["a"])
    repo.ok("trial", "source=.", "output=../elsewhere", "passes=passes")
    assert repo.fails("trial", "source=.", "output=../elsewhere", "passes=tests/p").codes == [
        "bad-variable"
    ]


@pytest.mark.parametrize("path", ["wrong/a/answer.md", "task_data.json", "README.template.md"])
def test_a_file_in_a_preview_is_kept_even_if_a_source_could_have_it(repo, path):
    repo.add(solved("a"))
    write(repo.path / repo.ok("preview", "only=a").out.strip(), {path: "mine"})
    repo.add({"a/instruction.md": "Another."})
    repo.ok("preview", "only=a")
    assert [file.read_text() for file in repo.path.glob(f"**/left/*/{path}")] == ["mine"]
