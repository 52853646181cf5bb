"""The images that we find for a task are those that Harbor finds."""

import itertools
import tomllib

from harbor.models.task.config import TaskConfig
from harbor.models.task.paths import TaskPaths
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition

from harbor_publisher.model.containers import verifier_containers
from harbor_publisher.model.entries import FILE, Entry
from support import write

TABLES = [
    "",
    "verifier.environment_mode = 'shared'",
    "verifier.environment_mode = 'separate'",
    "verifier.environment.cpus = 2",
    "verifier.environment.docker_image = '{}'",
]
FILES = ["README.md", "Dockerfile", "docker-compose.yaml"]


def harbors(text, folder):
    config = TaskConfig.model_validate_toml(text)
    found = [
        resolve_verifier_environment_definition(
            config, TaskPaths(folder), step, validate_inputs=False
        )
        for step in config.steps or [None]
    ]
    return {
        (str(one.directory.relative_to(folder)), one.config.docker_image or "")
        for one in found
        if one and one.bundled_tests
    }


def test_every_mix_of_tables_and_files_gives_harbors_verifier_images(tmp_path):
    seen = set()
    for at, (of_task, of_step) in enumerate(itertools.product(FILES, FILES)):
        paths = [f"tests/{of_task}", f"steps/a/tests/{of_step}"]
        folder = write(tmp_path / str(at), dict.fromkeys(paths, "")).resolve()
        entries = dict.fromkeys(paths, Entry(FILE, ""))
        for task_table, step_table in itertools.product(TABLES, [None, *TABLES]):
            text = f"environment.docker_image = 'agent'\n{task_table.format('task')}\n"
            if step_table is not None:
                text += f"[[steps]]\nname = 'a'\n{step_table.format('step')}\n[[steps]]\nname = 'b'"
            ours = verifier_containers(entries, tomllib.loads(text))
            assert {(one.folder, one.image) for one in ours} == harbors(text, folder), text
            seen |= {(one.folder, one.image) for one in ours}
    assert len(seen) == 4
