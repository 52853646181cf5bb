"""`Builds` changes a repo step by step, and compares each command with a clean run of it.

A step is a command, such as "publish", or a change: the name of a method that has `@change`, and
its arguments. `walk` picks steps at random, and `play` takes them from a script.
"""

import compileall
import os
import random
import shutil
import signal
import tempfile
import tomllib
from pathlib import Path
from stat import S_IMODE, S_ISDIR
from typing import NamedTuple

from harbor_publisher.base.filesystem import remove
from quick_trials import INSTALL, RULE, SCRATCHING, TRIALS, judged
from repo import Repo, finish, wait_for
from support import (
    FOLDER,
    MANIFEST,
    MARKER,
    PROJECT,
    VERIFIER,
    digests,
    edit_unseen,
    gym_task,
    let_the_clock_tick,
    rows,
    task,
    template,
    tree,
    write,
)

MODEL = "import kinds, pydantic\nclass TaskData(pydantic.BaseModel):\n    answer: kinds.T = ''\n"
EXAMPLE = "Write answer.md:\n```\n%s\n```\n"
# The texts that `set_file` gives each path in the source. None removes it.
TEXTS = {
    "verifier.py": [VERIFIER, VERIFIER.replace("42", "43"), "def verify(response): ...", None],
    "task_data.py": [MODEL, MODEL.replace("answer", "rewsna"), None, None],
    "kinds.py": ["T = str", "T = int", None],
    "dataset.toml": [MANIFEST, MANIFEST.replace("/set", "/new"), f"{MANIFEST}authors = 1", None],
    "rule/body.sh": [RULE, RULE.replace("4000", "0020")],
    "base/task.toml": ["agent.timeout_sec = 42", "agent.timeout_sec = 24", "", None],
    "base/tests/data": ["2", "3", None],
    "base/README.template.md": ["{{ task_id }} 42", "{{ task_id }} 24", None],
    "base/environment/docker-compose.yaml": ["services: {}", None],
    "image/Dockerfile": ["FROM below\nCOPY data /\n", "FROM below\nCOPY . /\n", None],
    "image/data": ["42", "24"],
    "image/below.Dockerfile": ["FROM python:42\n", "FROM python:24\n"],
    "lib/helper.py": ["n = 42", "n = 24", "n = 1", None],
    "b/instruction.md": [EXAMPLE % 42, EXAMPLE % 24, "Do it.\n"],
    "b/solution/answer.md": ["42", "wrong"],
    "b/wrong/x/answer.md": ["wrong", "wrong too", "42"],
    "t/rows/r1/README.md": ["42", "24", None],
    "t/rows/r2/task.toml": ["agent.timeout_sec = 1", "agent.timeout_sec = 2", None],
    "t/rows/r2": [None],
    "t/verifier.py": [VERIFIER.replace("42", "44"), None],
}
START = {
    "a": task({"tests/data": "1", "solution/solve.sh": "true\n"}, "org/a"),
    "b": gym_task(
        {
            "task_data.json": '{"answer": "42"}',
            "tests/verifier.py": SCRATCHING,
            "tests/scratch": FOLDER,
            "environment/Dockerfile": "FROM base\n",
            "wrong/x/answer.md": "wrong",
        }
    ),
    "x/c": task({"tests/test.sh": None, "task.toml": "environment.env.L = '${LEVEL:-1}'"}),
    "t": template({"tests/verifier.py": None}),
    "u": template({"tasks.jsonl": rows("q1"), "instruction.template.md": "Write {{ answer }}.\n"}),
    **{name: TEXTS[name][0] for name in ("verifier.py", "kinds.py", "dataset.toml")},
    "rule": {"main.sh": ". src/rule/body.sh", "body.sh": RULE},
    **{name: texts[0] for name, texts in TEXTS.items() if name.startswith("image/")},
    "base/tests/data": "2",
    "lib/helper.py": "n = 42",
    "t/rows/r1/README.md": "42",
    "../lite.toml": MANIFEST.replace("/set", "/lite"),
}
BASE, LIB = "Shared('src/base'%s)", "Shared('src/lib', into='tests/%s')"
SOME = ", select=['x/*', 'r1']"
IMAGES = """Images(%s bases=[
    Base('base', 'src/image/Dockerfile'), Base('below', 'src/image/below.Dockerfile')])"""
PUSHED = IMAGES % "'reg.test/all',"
# A clean publish knows of no earlier trial, so it would not refuse what failed one.
ALLOWED = ["trial-failed"]
# A release would refuse most of these sources.
ALLOWED += ["no-solution", "unversioned-task", "untracked-file", "mixed-up-file"]
# The values of each setting of the Dataset, as dodo.py spells them. A repo starts with the first.
SETTINGS = {
    "shared": [
        f"[{BASE % ''}, {LIB % 'lib'}]",
        f"[{BASE % ''}, {LIB % 'other'}]",
        f"[{BASE % SOME}, {LIB % 'lib'}]",
        f"[{LIB % 'lib'}]",
    ],
    "select": [None, None, ["!b"], ["r*", "a", "x/*"]],
    "lock": ["'harbor.lock'", "'harbor.lock'", None],
    "manifest": [None, "'lite.toml'"],
    "sync_digests": [False, True],
    "extra_files": [[], ["kinds.py"]],
    "checks": [["sh src/rule/main.sh"], []],
    "trials": [
        *(TRIALS % f", env=['LEVEL']{more}" for more in ("", ", reward=2", ", on='request'")),
        TRIALS % "",
    ],
    "silence": [ALLOWED, [*ALLOWED, "example-passes"]],
    "images": [IMAGES % "", PUSHED, None],
}
NEW_NAMES = ["new", "README.md", "test.sh", "verifier.py", "solve.sh", "x.pyc", "tests", ".env"]
NEW_NAMES += [".coverage"]
COMMANDS = ["publish"] * 6 + ["check", "trial", "grade", "grade", None, None]
HARBORS = {
    "installed": "",
    "removed": "sys.modules['harbor'] = None",
    "upgraded": """
import harbor.models.task.task as module
def stricter(path, load=module.Task):
    load(path)
    assert not (path / "README.md").exists(), "this version refuses a README.md"
module.Task = stricter
sys.path.insert(0, TOP + "/harbor")""",
}
# It writes a task into src/made for each word of adapted.txt. MIDWAY is code to run after each.
ADAPTER = f"""
import os, pathlib, shutil, time
def adapt():
    shutil.rmtree("src/made", ignore_errors=True)
    for id in open("adapted.txt").read().split():
        for name, text in {task(name="org/ID")!r}.items():
            path = pathlib.Path("src/made", id, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("ID", id))
        exec(os.environ.get("MIDWAY", ""))
task_adapt = lambda: dict(actions=[adapt], file_dep=["adapted.txt"], targets=["src/made"])
"""
USE_COPY = """
sys.path.insert(0, %r)
for name in [*sys.modules]:
    if name.startswith(("doit_harbor", "harbor_publisher")):
        del sys.modules[name]
"""


class Stale(AssertionError):
    """A command gave what the same command does not give with no state and no output."""


class Ran(NamedTuple):
    ok: bool
    report: dict
    checked: set
    """Each house rule and agent that ran, with a digest of all that it could see."""

    @property
    def verdicts(self):
        proofs = [self.report.get(name) or {} for name in ("grades", "trials")]
        tallies = [{k: v for k, v in p.items() if k not in ("graded", "played")} for p in proofs]
        errors = (found for found in self.report["diagnostics"] if found["severity"] == "error")
        blamed = {place["task"] for found in errors for place in found["places"]}
        return {"ok": self.ok, "failed": {*self.report["failed"], *blamed}, "tallies": tallies}


CHANGES = {}
_CLEAN = {}
"""Each clean run by all of its inputs, since many steps change none of them."""


def change(weight, *choices):
    """Register a kind of step, with how often a walk picks it and the values of each argument.

    In place of a list of values, a function may give them from the repo and the earlier arguments.
    """

    def register(method):
        CHANGES[method.__name__] = weight, choices
        return method

    return register


def agree(what, incremental, clean):
    if incremental != clean:
        if isinstance(incremental, dict) and isinstance(clean, dict):
            keys = [key for key in incremental | clean if incremental.get(key) != clean.get(key)]
            incremental, clean = ({k: one.get(k) for k in keys} for one in (incremental, clean))
        raise Stale(f"{what}: {incremental}, but from nothing: {clean}")


def folder_of(whole, name):
    return {path: item for path, item in (whole or {}).items() if path.split("/")[0] == name}


def without(top, whole):
    return {path: item for path, item in whole.items() if path.split("/")[0] != top}


def edited(data):
    """Return other bytes of the same size, which are still valid in most files."""
    for old, new in ((b"42", b"24"), (b"24", b"42"), (b"r1", b"r3"), (b"rg/", b"gr/")):
        if old in data:
            return data.replace(old, new)
    return data.swapcase()


def is_empty_folder(path):
    return path.is_dir() and not any(path.iterdir())


class Builds:
    def __init__(self, folder, mutant=None):
        """`mutant` is a file of this tool, a text in it, and its stand-in for incremental runs."""
        self.folder, self.mutant = folder, mutant
        self.top = Path(tempfile.mkdtemp(dir=folder))
        write(self.top, {"harbor/harbor-99.dist-info/METADATA": "Name: harbor\nVersion: 99\n"})
        self.repo = Repo(self.top / "repo")
        self.repo.add(START)
        self.declare({name: values[0] for name, values in SETTINGS.items()})
        self.harbor, self.tool, self.variables = "installed", "old", {}
        self.gitignore, self.tracked = None, ""
        self.steps, self.runs, self.locks, self.released = [], 0, [], {}
        self.passed_under, self.unpublished, self.checked = {}, set(), set()
        let_the_clock_tick()
        assert self.run("publish")

    def play(self, script):
        for step in script:
            self.take(step)

    def walk(self, seed, length):
        """Make random changes. Most are followed by a command, and undone if that fails."""
        chance = random.Random(seed)
        for _ in range(length):
            self.take(self.draw(chance))
            command = chance.choice(COMMANDS)
            if command and not self.take(command) and chance.random() < 7 / 8:
                self.take(("put_back",))
                self.take("publish")
        remove(str(self.top))

    def draw(self, chance):
        while True:
            [name] = chance.choices([*CHANGES], [weight for weight, _ in CHANGES.values()])
            arguments = []
            for choices in CHANGES[name][1]:
                if not (values := self.values(choices, arguments)):
                    break
                arguments.append(chance.choice(values))
            else:
                return name, *arguments

    def values(self, choices, arguments):
        return choices(self, *arguments) if callable(choices) else choices

    def take(self, step):
        """Take one step. If it is a command, return whether it succeeded."""
        # Without this wait, a run would read the files again whatever its records say.
        let_the_clock_tick()
        self.steps.append(step)
        try:
            if isinstance(step, str):
                return self.run(step)
            name, *arguments = step
            for at, choices in enumerate(CHANGES[name][1]):
                assert arguments[at] in self.values(choices, arguments[:at]), "no walk takes this"
            return getattr(self, name)(*arguments)
        except AssertionError as error:
            error.add_note("The script so far:\n" + "".join(f"{s!r},\n" for s in self.steps))
            raise

    def run(self, command):
        """Run doit, and require that a clean run agrees. Return whether both succeeded."""
        before = tree(self.repo.out)
        self.runs += 1
        workers = "2" if self.runs % 5 == 0 else "0"
        clean, folders, lock = self.from_nothing(command)
        ran = self.doit("-n", workers, command, mutant=self.mutant)
        publishes = clean.ok and command in ("publish", "release")
        self.last, self.checked = ran, self.checked | ran.checked

        agree("the verdicts", ran.verdicts, clean.verdicts)
        agree("the output", tree(self.repo.out), folders if publishes else before)
        agree("the lock", self.lock(), lock)
        self.require_true_versions(is_release=command == "release" and clean.ok)
        agree("verdicts that were never reached", clean.checked - self.checked, set())
        built, context = set(ran.report["built"]), (self.harbor, self.tool)
        if clean.ok:
            agree("the warnings", ran.report["diagnostics"], clean.report["diagnostics"])
            ids = set(clean.report["built"])
            differing = {id for id in ids if folder_of(before, id) != folder_of(folders, id)}
            unproven = {id for id in ids if self.passed_under.get(id) != context}
            assert built <= differing | unproven | self.unpublished
            assert built >= unproven & self.passed_under.keys()
        if publishes:
            self.good, self.good_settings = without("made", tree(self.repo.src)), self.settings
            self.good_context, self.good_variables = context, self.variables
            self.good_gitignore = self.gitignore
        self.passed_under |= dict.fromkeys(built, context)
        for id in ran.report["failed"]:
            self.passed_under.pop(id, None)
        self.unpublished = set() if publishes else self.unpublished | built
        return clean.ok

    def lock(self):
        path = self.repo.path / "harbor.lock"
        return path.read_bytes() if path.exists() else None

    def require_true_versions(self, is_release):
        """Each version in the output is one that a release gave to just that content."""
        for folder in self.repo.out.glob("*/") if self.last.report["published"] else ():
            task = tomllib.loads((folder / "task.toml").read_text()).get("task", {})
            # The releases "from elsewhere" are made up, and start at 7.
            if "version" in task and int(task["version"].split(".")[0]) < 7:
                key = task["name"], task["version"]
                if is_release:
                    self.released.setdefault(key, digests(folder))
                assert self.released.get(key) == digests(folder), f"{key} was not released so"

    def from_nothing(self, command):
        """Run the real code with no state and no output. Return the run, its folders and lock."""
        given = {path.name: tree(path) for path in self.repo.path.glob("[!._]*")}
        given.pop("out", None)
        given["src"] = without("made", given["src"])
        files = sorted((name, sorted(found.items())) for name, found in given.items())
        git = self.gitignore, self.tracked
        key = hash(repr([command, self.harbor, self.tool, self.variables, files, self.locks, git]))
        if key not in _CLEAN:
            top = self.top / "clean"
            top.mkdir()
            lock, made = self.lock(), self.repo.src / "made"
            if made.exists():  # The clean run's adapter must not mend it for the other run.
                made.rename(top / "made")
            ran = self.doit("--db-file", f"{top}/db", "-n", "0", command, f"output={top}/out")
            remove(str(made))
            if (top / "made").exists():
                (top / "made").rename(made)
            _CLEAN[key] = ran, tree(top / "out") or tree(top / ".out.publish/stage"), self.lock()
            remove(str(top))
            if self.lock() != lock:
                remove(str(self.repo.path / "harbor.lock"))
                write(self.repo.path, {"harbor.lock": lock})
        return _CLEAN[key]

    def setup(self, mutant):
        setup = f"import sys; TOP = {str(self.top)!r}\n"
        if mutant or self.tool != "old":
            setup += USE_COPY % str(self.copy_of_tool(mutant))
        return setup + INSTALL + HARBORS[self.harbor]

    def doit(self, *args, mutant=None):
        log = self.top / "judged"
        env = self.variables | {"JUDGED": str(log)}
        result = self.repo.doit(*args, "format=json", before=self.setup(mutant), env=env)
        seen = {(checker, digest) for checker, _, digest in judged(log)}
        return Ran(result.status == 0, result.dataset, seen)

    def copy_of_tool(self, mutant):
        folder = self.folder / f"{self.tool}-{'mutant' if mutant else 'real'}"
        if not folder.exists():
            for package in ("rules/doit_harbor", "publisher/harbor_publisher"):
                shutil.copytree(PROJECT / package, folder / Path(package).name)
            if mutant:
                file, old, new = mutant
                (folder / file).write_text((folder / file).read_text().replace(old, new))
            if self.tool == "new":
                with open(folder / "harbor_publisher/container/test.sh", "a") as file:
                    file.write("# A newer version\n")
            assert compileall.compile_dir(folder, quiet=1)
        return folder

    def declare(self, settings):
        self.settings = settings
        adapter = ADAPTER * (self.repo.path / "adapted.txt").exists()
        given = settings | {"after": ["adapt"] * bool(adapter)}
        if "request" in settings["trials"]:  # Only a publish with a state would know of it.
            given["silence"] = [*ALLOWED, "example-passes"]
        self.repo.declare(", ".join(f"{name}={value}" for name, value in given.items()), adapter)

    def tasks(self):
        found = (config.parent for config in self.repo.src.rglob("task.toml"))
        own = (folder for folder in found if folder.name != "base" and folder.parent.name != "made")
        return sorted(str(folder.relative_to(self.repo.path)) for folder in own)

    def paths(self, kind, tops=None):
        """List the paths below `tops`, or else in the source's tasks, relative to the repo."""
        tops = [self.repo.path / top for top in self.tasks()] if tops is None else tops
        found = {path for top in tops for path in [top, *top.rglob("*")]}
        wanted = (path for path in found if not path.is_symlink() and kind(path))
        return sorted(str(path.relative_to(self.repo.path)) for path in wanted)

    def files(self):
        return self.paths(Path.is_file)

    def folders(self):
        return self.paths(Path.is_dir)

    def built_files(self):
        tops = [self.repo.out, *self.repo.path.glob(".out.publish/s*/*")]
        return self.paths(lambda path: path.is_file() and path.name != MARKER, tops)

    def built_folders(self):
        tops = [*self.repo.out.glob("*"), *self.repo.path.glob(".out.publish/spare")]
        return self.paths(Path.is_dir, tops)

    def alter(self, path, how, name="new"):
        path = self.repo.path / path
        if how == "append":
            path.write_bytes(path.read_bytes() + b"\n")
        elif how == "edit unseen":
            edit_unseen(path, edited(path.read_bytes()))
        elif how == "chmod":
            path.chmod(path.stat().st_mode ^ 0o011)
        elif how == "touch":
            os.utime(path)
        elif how in ("add file", "add folder"):
            if not os.path.lexists(path / name):
                write(path, {name: "verify = 1" if how == "add file" else FOLDER})
        elif how == "rename":
            if not os.path.lexists(path.with_name(name)):
                path.rename(path.with_name(name))
        else:
            remove(str(path))
            write(path.parent, {path.name: {"to folder": FOLDER, "to link": Path("/")}.get(how)})

    @change(0)
    def put_back(self):
        """Make the source what it was at the last publish, touching only what differs."""
        self.declare(self.good_settings)
        self.harbor, self.tool = self.good_context
        self.variables = self.good_variables
        if self.gitignore != self.good_gitignore:
            self.set_gitignore(self.good_gitignore or "")
        for path, item in without("made", tree(self.repo.src)).items():
            if self.good.get(path) != item and os.path.lexists(self.repo.src / path):
                remove(str(self.repo.src / path))
        for path, (mode, data) in sorted(self.good.items()):
            if not os.path.lexists(self.repo.src / path):
                write(self.repo.src, {path: FOLDER if S_ISDIR(mode) else data or b""})
                (self.repo.src / path).chmod(S_IMODE(mode))

    @change(4, files, ["append", "edit unseen", "touch"])
    def edit_file(self, path, how):
        self.alter(path, how)

    @change(2, files, ["remove", "rename", "to folder", "to link"])
    def replace_file(self, path, how):
        self.alter(path, how)

    @change(3, folders, ["add file", "add file", "rename", "remove"], NEW_NAMES)
    def change_folder(self, path, how, name):
        self.alter(path, how, name)

    @change(3, files, [0o111, 0o011, 0o020, 0o004, 0o2000, 0o4000, 0o4000])
    def flip_file_mode(self, path, bits):
        path = self.repo.path / path
        path.chmod(path.stat().st_mode ^ bits)

    @change(2, folders, [0o011, 0o020, 0o1000, 0o2000])
    def flip_folder_mode(self, path, bits):
        self.flip_file_mode(path, bits)

    @change(2, folders, ["scratch", "new", "tests"])
    def add_empty_folder(self, path, name):
        self.alter(path, "add folder", name)

    @change(2, lambda self: self.paths(is_empty_folder))
    def remove_empty_folder(self, path):
        (self.repo.path / path).rmdir()

    @change(2, tasks, ["x/{}", "y/{}", "{}", "d", "x/a"], ["move", "copy"])
    def move_task(self, path, to, how):
        folder = self.repo.path / path
        target = self.repo.src / to.format(folder.name)
        if not os.path.lexists(target) and folder not in target.parents:
            target.parent.mkdir(exist_ok=True)
            shutil.copytree(folder, target, True) if how == "copy" else folder.rename(target)

    @change(1, tasks)
    def remove_task(self, path):
        self.alter(path, "remove")

    def rows_files(self):
        return self.paths(lambda path: path.name == "tasks.jsonl" and path.is_file())

    @change(2, rows_files, ["", "1", "2", "12", "12", "21", "13", "123", "321"], ["r", "R"])
    def change_rows(self, path, ids, letter):
        text = rows(*(f"r{n}" for n in ids)).replace('"answer": "r', f'"answer": "{letter}', 1)
        edit_unseen(self.repo.path / path, text.encode())

    @change(2, rows_files, lambda self, path: [p for p in self.rows_files() if p != path])
    def move_row(self, path, to):
        """Move a row to another template. Its id, its text and all other files stay the same."""
        path, to = self.repo.path / path, self.repo.path / to
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(lines[:-1]))
        to.write_bytes(b"".join([to.read_bytes(), *lines[-1:]]))

    @change(12, [*TEXTS], lambda self, name: TEXTS[name])
    def set_file(self, name, text):
        path = self.repo.src / name
        if text and path.is_file():
            edit_unseen(path, text.encode())
        elif all(folder.is_dir() or not os.path.lexists(folder) for folder in path.parents):
            remove(str(path))
            write(path.parent, {path.name: text})

    @change(2, built_files, ["append", "edit unseen", "chmod", "remove", "to link"])
    def damage_built_file(self, path, how):
        self.alter(path, how)

    @change(4, built_folders, ["add file", "add folder", "chmod", "remove"])
    def damage_built_folder(self, path, how):
        self.alter(path, how)

    @change(
        2,
        ["out", ".out.publish", ".out.publish/spare", ".doit.db.harbor"],
        [None, None, None, 0, 333, 666],
    )
    def lose(self, what, junk):
        """Remove `what`, or damage it. In a file, `junk` says where, in thousandths of its size."""
        path = self.repo.path / what
        if junk is None or what == "out":
            remove(str(path))
        elif path.is_file():
            data = path.read_bytes()
            at = junk * len(data) // 1000
            path.write_bytes(data[:at] + b"7" * 50 + data[at + 50 :])
        elif path.is_dir():
            remove(str(path / "stage"))
            junk = {"stage/a/task.toml": "[", "stage/junk": "", "stamp": "", ".gitignore": ""}
            write(path, junk)
            self.unpublished.add("a")
        if what == ".doit.db.harbor":
            self.passed_under = {}

    @change(2, ["m1 m2", "m2 m3"])
    def set_adapter(self, ids):
        write(self.repo.path, {"adapted.txt": ids})
        self.declare(self.settings)

    def stops(self):
        return ["SIGINT", "SIGTERM", "SIGKILL"] * (self.repo.path / "adapted.txt").exists()

    @change(4, stops)
    def stop_adapter(self, name):
        number = getattr(signal, name)
        env = {"MIDWAY": f"os.kill(os.getpid(), {number:d})"}
        stopped = self.repo.doit("-a", "adapt", before=self.setup(self.mutant), env=env)
        assert stopped.status == -number

    @change(3, lambda self: ["publish"] * bool(self.stops()))
    def run_beside_adapter(self, command):
        """Start the command while the adapter of another run is half way."""
        self.from_nothing(command)
        midway = self.top / "midway"
        env = {"MIDWAY": f"open({str(midway)!r}, 'w').close(); time.sleep(0.3)"}
        other = self.repo.start("-a", "adapt", env=env)
        wait_for(midway.exists)
        self.run(command)
        assert finish(other).status == 0
        midway.unlink()

    @change(3, ["here", "elsewhere"])
    def release(self, where):
        """Release. "elsewhere" then raises the versions, as if another's lock had been pulled."""
        lock = self.repo.path / "harbor.lock"
        if self.settings["images"] == PUSHED:  # Or else the release would refuse.
            self.doit("-n", "0", "images")
        if self.settings["lock"] and self.run("release"):
            self.locks.append(lock.read_bytes())
            self.commit_lock()
            if where == "elsewhere":
                edit_unseen(lock, lock.read_bytes().replace(b'"1.', b'"7.'))

    @change(3, lambda self: range(len(self.locks)), [False, True])
    def check_out_lock(self, release, commit):
        """Restore an earlier release's lock. Committing it reverts the later releases."""
        edit_unseen(self.repo.path / "harbor.lock", self.locks[release])
        if commit:
            self.commit_lock()

    def commit_lock(self):
        self.repo.git("init")
        self.repo.git("add", "--force", "harbor.lock")
        self.repo.git("commit", "--allow-empty", "-m", "Release", "harbor.lock")

    @change(4, [None, "base", "below", "a"])
    def push_images(self, refresh):
        self.declare(self.settings | {"images": PUSHED})
        self.doit("-n", "0", "images", *[f"refresh={refresh}"] * bool(refresh))

    @change(1, [0, 1, 2])
    def cut_images_lock(self, lines):
        """Shorten images.lock, as a checkout of an older commit would."""
        lock = self.repo.path / "images.lock"
        if lock.exists():
            edit_unseen(lock, b"".join(lock.read_bytes().splitlines(keepends=True)[: 1 + lines]))

    @change(1, ["move", "copy"])
    def move_repo(self, how):
        path, target = self.repo.path, self.top / f"{self.repo.path.name}+"
        shutil.copytree(path, target, True) if how == "copy" else path.rename(target)
        self.repo = Repo(target)
        self.declare(self.settings)

    @change(6, [*SETTINGS], lambda self, name: SETTINGS[name])
    def change_setting(self, name, value):
        self.declare(self.settings | {name: value})

    @change(3, ["", "**/tests/data", "data", ".coverage", ".coverage\n*.md", "/src/"])
    def set_gitignore(self, text):
        self.repo.git("init")
        write(self.repo.path, {".gitignore": text})
        self.gitignore = text

    @change(3, [None, "src", "src"])
    def track(self, folder):
        """Make git track all that is in the folder now, or none of the source."""
        self.repo.git("init")
        self.repo.git("rm", "-rf", "--cached", "--ignore-unmatch", "src")
        if folder:
            self.repo.git("add", "--force", folder)
        self.tracked = self.repo.git("ls-files", "src")

    @change(3, [None, "1", "2"])
    def set_variable(self, value):
        self.variables = {"LEVEL": value} if value else {}

    @change(2, ["installed", *HARBORS], ["old", "old", "new"])
    def upgrade(self, harbor, tool):
        self.harbor, self.tool = harbor, tool
