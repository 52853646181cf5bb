"""A change to a generated file changes the hub digest of every task that has one.

So it needs a line in CHANGELOG.md, and new digests here.
"""

import hashlib

from support import gym_task, publish, tree

PINNED = {
    "solution/solve.sh": "100755 12d374ad33d6c0f1",
    "tests/.ng/nemo_gym/__init__.py": "100644 e3b0c44298fc1c14",
    "tests/.ng/nemo_gym/verifiers/__init__.py": "100644 d00ab85a1cbc8471",
    "tests/.ng/nemo_gym/verifiers/files.py": "100644 29f2a90c2d920052",
    "tests/.ng/run_verifier.py": "100644 d03f102137f3f8e8",
    "tests/.ng/task_data.json": "100644 b50f02dcef6d4311",
    "tests/test.sh": "100755 93017a7aff285fe7",
}


def test_the_generated_files(src):
    content = gym_task({"task_data.json": '{"b": "é", "a": [1.10]}', "solution/answer.md": "%'\n"})
    found = {
        path: f"{mode:o} {hashlib.sha256(data).hexdigest()[:16]}"
        for path, (mode, data) in tree(publish(src, {"a": content}) / "a").items()
        if data is not None and path not in content.keys() - {"tests/test.sh"}
    }
    assert found == PINNED
