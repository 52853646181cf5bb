"""task_data.py is any Python at all, and gives the same verdict on every kind of run."""

import sqlite3
from contextlib import closing

import pytest

from support import rows, task, template, write

HEAD = "import os, pydantic\nclass TaskData(pydantic.BaseModel):\n    answer: str = ''\n"
NO_REPEATS = f"""seen = set()
{HEAD}    def model_post_init(self, _):
        assert self.answer not in seen, "a repeat"
        seen.add(self.answer)
"""


def test_whatever_a_model_reads_is_read_again(repo):
    query = "sqlite3.connect('ok.db').execute('select n from t').fetchone()[0]"
    repo.add({"a": task(), "task_data.py": f"import sqlite3\nassert {query}\n{HEAD}"})
    with closing(sqlite3.connect(repo.path / "ok.db", isolation_level=None)) as db:
        db.execute("create table t as select 1 as n")
        repo.ok()
        db.execute("update t set n = 0")
    for command in ("publish", "check", "status", "stage:src/a"):
        assert repo.fails(command).codes == ["bad-model"]


@pytest.mark.parametrize("workers", ["0", "4"])
def test_a_validator_with_state_sees_every_task_in_the_order_of_ids(repo, workers):
    repo.add(template({"task_data.py": NO_REPEATS, "tasks.jsonl": rows("m", "z")}))
    repo.ok("-n", workers)
    repo.add({"tasks.jsonl": rows("m", "z") + '{"task_id": "a", "answer": "z"}'})
    found = repo.fails("-n", workers, "format=json").dataset
    assert (found["failed"], found["built"], found["up_to_date"]) == (["z"], ["a"], 1)


def test_a_model_that_changes_directory_moves_nothing_else(repo):
    repo.declare(more="task_own = lambda: {'actions': ['touch here'], 'task_dep': ['publish']}")
    repo.add({"a": task(), "task_data.py": f"{HEAD}os.chdir('src')"})
    repo.ok("-n", "0", "own")
    assert (repo.path / "here").exists()


def test_fields_that_change_after_they_were_validated(repo):
    edit = "    def model_post_init(self, _):\n"
    edit += "        open('src/a/task_data.json', 'w').write('{\"n\": 1}')"
    write(repo.src, {"a": task({"task_data.json": "{}"}), "task_data.py": HEAD + edit})
    assert repo.fails().codes == ["changed-while-read"]
