"""A zygote is a process that has imported doit and Harbor. Forking it saves each run a second.

A second zygote, for datasets with trials, has imported Harbor's command line too. A doit that comes
from it forks each `harbor run` in turn, which saves two seconds a job.
"""

import atexit
import gc
import glob
import hashlib
import importlib
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib import metadata
from pathlib import Path

DOIT = "from doit.__main__ import main; main()"
NO_WORKERS = "import doit_harbor; doit_harbor.DOIT_CONFIG['num_process'] = 0"
# Root ignores permission bits, which users' processes do not.
CAPABILITIES = "--bounding-set=-dac_override,-dac_read_search,-fowner"
AS_USER = [shutil.which("setpriv"), CAPABILITIES] if os.geteuid() == 0 else []

FOR_BUILDS = """concurrent.futures.process concurrent.futures.thread ctypes difflib doit.__main__
doit_harbor dotenv encodings.utf_8_sig harbor.models.dataset.manifest harbor.models.task.artifacts
harbor.models.task.task harbor.models.trial.paths markdown_it multiprocessing.popen_fork
multiprocessing.queues multiprocessing.synchronize pathspec tomlkit tree_sitter tree_sitter_bash
yaml"""
FOR_TRIALS = """dirhash harbor.agents.nop harbor.agents.oracle harbor.cli.job_sharing
harbor.cli.main harbor.job harbor.trial.multi_step harbor.trial.single_step
harbor.verifier.verifier"""


@cache
def loads_folder():
    """Return the folder in which this pytest worker and its zygotes remember Harbor's loads."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return folder


@cache
def _server(trials):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command, pipe = [*AS_USER, sys.executable, "-P", __file__, loads_folder()], subprocess.PIPE
    if trials:
        command.append("trials")
        env["HOME"] = tempfile.mkdtemp()  # Harbor settles where its cache is when it is imported.
        atexit.register(shutil.rmtree, env["HOME"])
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
    atexit.register(server.communicate)
    return server


def fork(code, args, cwd, env, umask=0o022, trials=False):
    """Run Python `code` in a new process. Returns its status, stdout and stderr."""
    server = _server(trials)
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        request = [code, args, cwd, env, umask, out.name, err.name]
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        return int(server.stdout.readline()), out.read(), err.read()


def serve(loads, trials):
    remember_metadata()
    for module in FOR_BUILDS.split() + FOR_TRIALS.split() * trials:
        importlib.import_module(module)
    for package in ("harbor", *sys.modules["doit_harbor.cache.freshness"].LIBRARIES):
        metadata.version(package)
    remember_loads(loads)
    finish_models()
    path = sys.path.copy()
    if trials:
        subprocess.Popen = forking_popen(path, set(sys.modules))
    gc.freeze()
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        code, args, cwd, env, umask, *logs = json.loads(line)
        os.chdir(cwd)
        os.umask(umask)
        for descriptor, file in enumerate([os.devnull, *logs]):
            os.dup2(os.open(file, os.O_RDWR | os.O_APPEND), descriptor)
        become(partial(exec, code, {}), ["doit", *args], env, path)


def become(program, argv, env, path):
    """Run `program` as if this process had been started for it, and then exit."""
    os.environ.clear()
    os.environ.update(env)
    sys.path[:] = [*filter(None, env.get("PYTHONPATH", "").split(os.pathsep)), *path]
    sys.argv = argv
    status = 0
    try:
        program()
    except SystemExit as end:
        status = end.code or 0
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    if isinstance(status, str):
        status = print(status, file=sys.stderr) or 1
    sys.stdout.flush()
    os._exit(status)


def finish_models():
    """Build the validators that pydantic would otherwise build in each child, on first use."""
    from pydantic import BaseModel

    models = BaseModel.__subclasses__()
    while models:
        model = models.pop()
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()


def remember_loads(folder):
    """Make Harbor's loader walk each layout of a task only until that has passed once.

    The walk looks for links and special files, and is most of the time of a small publish. It
    reads no file but .harborignore. The rest of the loader still runs for every task.
    """
    from harbor.models.task.task import Task

    walk = Task._validate_input_paths

    def walk_once(config, paths, **options):
        layout = [step.name for step in config.steps or []], sorted(_layout(paths.task_dir))
        passed = Path(folder, hashlib.sha256(ascii(layout).encode()).hexdigest())
        if not passed.exists():
            walk(config, paths, **options)
            passed.touch()

    Task._validate_input_paths = staticmethod(walk_once)


def _layout(folder, prefix=""):
    for entry in list(os.scandir(folder)):
        path, mode = prefix + entry.name, entry.stat(follow_symlinks=False).st_mode
        if entry.is_symlink():
            yield path, mode, os.path.realpath(entry)
        elif entry.name == ".harborignore" and entry.is_file():
            yield path, mode, Path(entry).read_bytes()
        else:
            yield path, mode
        if entry.is_dir(follow_symlinks=False):
            yield from _layout(entry, f"{path}/")


def remember_metadata():
    """Read the installed packages once. A run that puts others on its path reads them afresh."""
    usual_path = set(sys.path)

    def remembering(ask):
        remembered = cache(ask)

        def answer(*args, **options):
            changed = usual_path.symmetric_difference(sys.path)
            differs = any(glob.glob("*-info", root_dir=folder or None) for folder in changed)
            return (ask if differs else remembered)(*args, **options)

        return answer

    metadata.entry_points = remembering(metadata.entry_points)
    metadata.version = remembering(metadata.version)
    for kind in ("BACKEND", "COMMAND", "LOADER", "REPORTER"):
        metadata.entry_points(group=f"doit.{kind}")


def forking_popen(path, modules):
    """Return a Popen that runs Harbor's launcher in a fork, and not in a new Python."""

    def launch(argv, env):
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen waits until these are closed.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        sys.stdout, sys.stderr = (open(n, "w", 1, "utf-8", closefd=False) for n in (1, 2))  # noqa: SIM115
        for name in sys.modules.keys() - modules:
            file = getattr(sys.modules[name], "__file__", None)
            if file and not file.startswith(tuple(path)):
                del sys.modules[name]  # It is the user's, so the launcher must find it by itself.
        become(partial(runpy.run_path, argv[0], run_name="__main__"), argv, env, path)

    class Popen(subprocess.Popen):
        def __init__(self, args, *more, **options):
            match args:
                case [sys.executable, "-P", str(script), *rest] if script.endswith("/launcher.py"):
                    env = dict(options.get("env") or os.environ)
                    options["preexec_fn"] = partial(launch, [script, *rest], env)
                    options["restore_signals"] = False
            super().__init__(args, *more, **options)

    return Popen


if __name__ == "__main__":
    serve(sys.argv[1], trials="trials" in sys.argv)
