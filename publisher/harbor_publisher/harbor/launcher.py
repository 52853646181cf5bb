"""Run Harbor's command line, and stop it when stdin closes, as it does if the caller dies.

python -P launcher.py IMPORT_PATH run ARGUMENT...
python -P launcher.py IMPORT_PATH probe TASKS AGENT ENVIRONMENT RESULT
"""

import inspect
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

GRACE_SECONDS = 180
"""Harbor gets this long to remove its sandboxes. Its Daytona environment alone may need 90."""


def stop_at_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


async def probe(tasks: str, agent: str, environment: str, result: str) -> None:
    """Create each task's trial without running it, and write down the errors by task."""
    from dotenv import load_dotenv
    from harbor.environments.factory import EnvironmentFactory
    from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
    from harbor.trial.trial import Trial
    from harbor.utils.env import resolve_env_vars

    load_dotenv(".env.local")  # `harbor run` loads it too.
    name, kwargs = json.loads(environment)
    place = EnvironmentConfig(**{"import_path" if ":" in name else "type": name}, kwargs=kwargs)
    # What fails here is no task's fault. Harbor 0.22 gives a preflight no arguments.
    preflight = EnvironmentFactory.run_preflight
    options = {"kwargs": kwargs} if "kwargs" in inspect.signature(preflight).parameters else {}
    preflight(place.type, place.import_path, **options)
    errors = {}
    for folder in Path(tasks).iterdir():
        config = TrialConfig(
            task=TaskConfig(path=folder),
            trials_dir=Path(f"{tasks}-probed"),
            agent=AgentConfig(name=agent),
            environment=place,
        )
        try:
            trial = await Trial.create(config)
            trial._close_logger_handler()  # Otherwise each would keep a file open.
            task = trial.task.config
            for table in (task.environment, task.verifier):
                resolve_env_vars(table.env)
            resolve_env_vars(task.solution.env if agent == "oracle" else {})
        except Exception as error:
            errors[folder.name] = f"{type(error).__name__}: {error}"
    Path(result).write_text(json.dumps(errors))


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    threading.Thread(target=stop_at_end_of, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path.append(sys.argv.pop(1))
    if sys.argv[1] == "probe":
        import asyncio

        asyncio.run(probe(*sys.argv[2:]))
        return
    from harbor.cli.main import app

    app(prog_name="harbor")


if __name__ == "__main__":
    main()
