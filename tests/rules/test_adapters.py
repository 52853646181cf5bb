"""An `after` task under signals, and beside other runs."""

import os
import signal

import pytest

from repo import before_commit, finish, next_line, wait_for
from support import names, task, write

# It stops after the first task for as long as the file `hold` exists.
SCRIPT = """echo x >>runs; rm -rf src; mkdir src; cp -R seed/a src
while [ -e hold ]; do touch midway; sleep 0.02; done
cp -R seed/b src
"""
DODO = """import os, subprocess
from doit import create_after
from doit.action import CmdAction
task_publish = harbor_rules(%s)
def task_adapt():
    return {"actions": [%s], "targets": ["src"], %s}
"""
ONE = 'Dataset("src", "out", after=["adapt"])'
TWO = f'{ONE}, Dataset("src", "two", "two", after=["adapt"])'
SHELL = '"sh adapt.sh; true"'
PYTHON = "lambda: subprocess.call('sh adapt.sh; true', shell=True) == 0"
OWN_ENV = f"CmdAction({SHELL}, env=dict(os.environ))"
FORKS = "lambda: __import__('multiprocessing').get_context('fork').Pool(1).apply(wait) is None"
WAIT = """def wait():
    os.system("grep -v hold adapt.sh | sh")
    while os.path.exists("hold"):
        open("midway", "w").close(); __import__("time").sleep(0.02)
"""
DEAF = '"trap : TERM; (trap \\"\\" TERM; sh adapt.sh); true"'
ON_INPUT, ALWAYS = '"file_dep": ["input"]', ""
PAUSE = "import os, time\n" + before_commit("""while os.path.exists(os.environ.get("PAUSE", "")):
    open("paused", "w").close(); time.sleep(0.02)""")


def adapter(repo, datasets=ONE, action=SHELL, when=ON_INPUT, more=""):
    """Publish once with the adapter."""
    write(repo.path, {"seed/a": task(), "seed/b": task(), "adapt.sh": SCRIPT, "input": ""})
    repo.dodo(DODO % (datasets, action, when) + more)
    repo.ok("publish")


def midway(repo, *args, **options):
    """Start a run, and return it when its adapter has written half of the source."""
    write(repo.path, {"hold": ""})
    process = repo.start(*args, **options)
    wait_for((repo.path / "midway").exists)
    return process


def paused(repo, *args):
    """Start a run, and return it when it has read the source and is about to publish."""
    write(repo.path, {"pause": ""})
    process = repo.start(*args, env={"PAUSE": "pause"})
    wait_for((repo.path / "paused").exists)
    return process


def runs(repo):
    return len((repo.path / "runs").read_text().split())


@pytest.mark.parametrize(
    ("number", "whom", "target", "settings"),
    [
        (signal.SIGINT, os.killpg, "publish", {}),
        (signal.SIGTERM, os.kill, "publish", {"action": OWN_ENV}),
        (signal.SIGTERM, os.kill, "adapt", {"action": PYTHON, "when": '"uptodate": [True]'}),
        (signal.SIGKILL, os.kill, "publish", {}),
        (signal.SIGKILL, os.kill, "publish", {"more": "DOIT_CONFIG = {}"}),
        (signal.SIGKILL, os.kill, "publish", {"action": FORKS, "more": WAIT}),
        pytest.param(
            signal.SIGKILL, os.kill, "adapt", {"action": DEAF}, marks=pytest.mark.exhaustive
        ),
    ],
)
def test_a_stopped_adapter_leaves_no_process_and_runs_again(repo, number, whom, target, settings):
    adapter(repo, **settings)
    process = midway(repo, "-n", "2", "-a", target, start_new_session=True)
    whom(process.pid, number)
    assert finish(process, seconds=120).status == -number
    wait_for(lambda: not repo.processes())
    assert "the task adapt, which makes the source, is out of date" in repo.fails("status").err
    (repo.path / "hold").unlink()
    repo.ok("publish")
    assert (names(repo.out), runs(repo)) == (["a", "b"], 3)


def test_a_failed_adapter_runs_again_even_if_doit_would_trust_its_target(repo):
    adapter(repo, action='"sh adapt.sh"', when='"uptodate": [True]')
    (repo.path / "seed/b").rename(repo.path / "b")
    assert repo.fails("-a", "publish").codes == repo.fails().codes == ["after-failed"]


def test_a_failed_adapters_programs_end_and_those_of_a_task_that_succeeded_do_not(repo):
    daemon = "(while [ -e %s ]; do sleep 0.02; done) >/dev/null 2>&1 &"
    server = f"task_server = lambda: dict(actions=[{daemon % 'serve'!r}])"
    write(repo.path, {"hold": "", "serve": ""})
    repo.dodo(DODO % (ONE, repr(f"{daemon % 'hold'} false"), '"task_dep": ["server"]') + server)
    assert repo.fails("publish").codes == ["after-failed"]
    assert repo.processes()
    (repo.path / "serve").unlink()
    wait_for(lambda: not repo.processes())


def test_a_task_before_publish_on_the_command_line_is_seen_without_after(repo):
    write(repo.path, {"seed/a": task(), "seed/b": task(), "adapt.sh": SCRIPT, "src/old": task()})
    repo.dodo(DODO % ('Dataset("src", "out")', SHELL, ALWAYS))
    repo.ok("adapt", "publish")
    assert names(repo.out) == ["a", "b"]


def test_a_dataset_without_after_reads_the_source_again_when_it_has_waited(repo):
    adapter(repo, f'{ONE}, Dataset("src", "two", "two")')
    first, second = midway(repo, "-a", "adapt"), repo.start("publish:two")
    assert "waiting" in next_line(second)
    (repo.path / "hold").unlink()
    assert [finish(process).status for process in (first, second)] == [0, 0]
    assert names(repo.path / "two") == ["a", "b"]


def test_a_subtask_that_doit_creates_late_is_covered_too(repo):
    late = """@create_after()
def task_adapt():
    yield {"name": "x", "actions": ["sh adapt.sh"], "file_dep": ["input"]}
"""
    adapter(repo, more=late)
    process = midway(repo, "-a", "adapt:x")
    process.kill()
    finish(process)
    (repo.path / "hold").unlink()
    repo.ok()
    assert (names(repo.out), runs(repo)) == (["a", "b"], 3)


@pytest.mark.parametrize("second", ["publish:two", "status:two", "preview:two only=b"])
def test_a_run_waits_for_the_adapter_of_another_and_no_longer(repo, second):
    adapter(repo, TWO, more=PAUSE)
    write(repo.path, {"pause": "", "input": "New."})
    first = midway(repo, "publish:src", env={"PAUSE": "pause"})
    waiting = repo.start(*second.split())
    assert "another run that makes the source: `doit publish:src`" in next_line(waiting)
    (repo.path / "hold").unlink()
    assert finish(waiting, seconds=120).status == 0
    (repo.path / "pause").unlink()
    assert finish(first).status == 0
    assert (names(repo.out), names(repo.path / "two"), runs(repo)) == (["a", "b"], ["a", "b"], 2)


def test_an_adapter_waits_for_a_run_that_reads_and_then_runs_once_for_all(repo):
    adapter(repo, TWO, more=PAUSE)
    reader = paused(repo, "publish:src")
    write(repo.path, {"input": "New.", "seed/b/instruction.md": "New."})
    writers = [repo.start("publish:two"), repo.start("preview:two", "only=b")]
    for writer in writers:
        assert "which adapt would rewrite" in next_line(writer)
    assert "waiting" not in repo.fails("status").err
    assert runs(repo) == 1
    (repo.path / "pause").unlink()
    assert [finish(process).status for process in (reader, *writers)] == [0, 0, 0]
    assert ((repo.path / "two/b/instruction.md").read_text(), runs(repo)) == ("New.", 2)


def test_a_run_that_has_waited_for_a_killed_one_runs_the_adapter_itself(repo):
    adapter(repo)
    first, second = midway(repo, "-a", "publish"), repo.start()
    assert "waiting" in next_line(second)
    first.kill()
    finish(first)
    (repo.path / "hold").unlink()
    assert (finish(second).status, names(repo.out), runs(repo)) == (0, ["a", "b"], 3)


def test_a_run_does_not_read_what_another_has_left_unfinished_since_its_adapter(repo):
    other = "import os\ntask_other = lambda: {'actions': [%r]}"
    kill = "-a adapt & until [ -e midway ]; do sleep 0.02; done; kill -9 $!"
    adapter(repo, more=other % f"touch hold; {repo.python} -m doit {kill}")
    assert repo.fails("adapt", "other", "publish").codes == ["after-failed"]


def test_a_run_that_waits_for_an_output_lets_its_holder_run_the_adapter(repo):
    adapter(repo, f'Dataset("seed", "first"), {ONE}', when=ALWAYS, more=PAUSE)
    first, second = paused(repo), repo.start()
    assert "waiting for another run that holds" in next_line(second)
    (repo.path / "pause").unlink()
    assert [finish(process, seconds=120).status for process in (first, second)] == [0, 0]


@pytest.mark.exhaustive
def test_many_runs_of_one_adapter_at_once_all_end_right(repo):
    adapter(repo, TWO, when=ALWAYS)
    write(repo.path, {"adapt.sh": f"mkdir busy || touch overlap; {SCRIPT} sleep 0.3; rmdir busy"})
    started = [repo.start(f"publish:{name}", "format=json") for name in ("src", "two") * 2]
    assert [finish(process).dataset["tasks"] for process in started] == [2] * 4
    assert not (repo.path / "overlap").exists()


def test_an_adapter_may_start_doit_itself(repo):
    nested = f'"{repo.python} -m doit publish:seed; sh adapt.sh"'
    adapter(repo, f'{ONE}, Dataset("seed", "first")', nested)
    assert names(repo.path / "first") == names(repo.out) == ["a", "b"]


def test_status_makes_no_lock(repo):
    adapter(repo)
    (repo.path / ".doit.db.lock").unlink()
    repo.ok("status")
    assert not (repo.path / ".doit.db.lock").exists()


def test_an_adapter_does_not_start_while_its_old_success_cannot_be_dropped(repo):
    adapter(repo)
    (repo.path / ".doit.db.harbor").chmod(0o400)
    assert "the state cannot be saved" in repo.fails("-a", "publish").out
    assert runs(repo) == 1
