"""Past a limit, the refusal is clear and needs little memory."""

import pytest

from support import MANIFEST, gym_task, task, template, tree

GIB = 1 << 30
CAPPED = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({GIB // 2}, {GIB // 2}))"


@pytest.mark.parametrize(
    "file",
    [
        *("a/task.toml", "a/task_data.json", "a/tests/verifier.py", "a/solution/answer.md"),
        *("a/.gitignore", "t/tasks.jsonl", "t/instruction.template.md", "dataset.toml"),
    ],
)
def test_a_huge_file(repo, file):
    repo.add({"a": gym_task(), "t": template(), "dataset.toml": MANIFEST})
    with open(repo.src / file, "wb") as sparse:
        sparse.truncate(4 * GIB)
    result = repo.fails(before=CAPPED)
    assert result.codes == ["too-large"]
    assert f"src/{file}:1" in result.err
    (repo.src / file).unlink()


@pytest.mark.parametrize(
    "content",
    [
        task({"task_data.json": '{"a": ' + "[" * 200 + "]" * 200 + "}"}),
        task({"task_data.json": '{"a": ' + "[" * 1_000_000}),
        task({"task.toml": "a = " + "[" * 100_000}),
        task({"task.toml": "a." * 100_000 + "a = 1"}),
        task({"task.toml": '"a b".' * 40_000 + "a = 1"}),
        task({"task.toml": "".join(f"k{n}{'.a' * 998} = 1\n" for n in range(200))}),
        task({"task.toml": "".join(f"k{n}{'.a' * 98} = 1\n" for n in range(4000))}),
        task({"tests/" + "d/" * 101 + "x": ""}),
        template({"tasks.jsonl": '{"a": ' * 100_000}),
    ],
)
def test_deep_nesting(repo, content):
    repo.add({"a": content})
    assert repo.fails(before=CAPPED).codes == ["too-deep"]


def test_a_row_that_would_render_gigabytes(repo):
    row = f'{{"task_id": "r", "answer": "{"x" * 1_000_000}"}}'
    repo.add(template({"tasks.jsonl": row, "instruction.template.md": "{{answer}}" * 5000}))
    assert repo.fails(before=CAPPED).codes == ["too-large"]


def test_the_render_limit_counts_bytes(repo):
    row = f'{{"task_id": "r", "answer": "{"語" * 1_000_000}"}}'
    repo.add(template({"tasks.jsonl": row, "instruction.template.md": "{{answer}}" * 30}))
    assert repo.fails().codes == ["too-large"]


def test_dots_in_strings_and_comments_are_no_nesting(repo):
    words = ".".join(["word"] * 2000)
    repo.add({"a": task({"task.toml": f"# {words}\nmetadata.a = '{words}'"})})
    repo.ok()
    assert repo.is_current()


def test_big_but_real_input_publishes(repo):
    row = f'{{"task_id": "r", "answer": "{"x" * 10_000_000}"}}'
    repo.add(template({"tasks.jsonl": row}))
    repo.ok(before=CAPPED)
    assert len(tree(repo.out)["r/solution/answer.md"][1]) == 10_000_001
