"""After any sequence of changes, a publish equals a clean one and rebuilds only what it must."""

import compileall
import itertools
import os
import random
import shutil
import tempfile
from pathlib import Path
from stat import S_IMODE, S_ISDIR

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from harbor_publisher.base.filesystem import remove
from repo import Repo
from support import (
    FOLDER,
    MANIFEST,
    MARKER,
    PROJECT,
    VERIFIER,
    edit_unseen,
    gym_task,
    rows,
    task,
    template,
    tree,
    write,
)

MODEL = "import kinds, pydantic\nclass TaskData(pydantic.BaseModel):\n    answer: kinds.T = ''\n"
SHARED = {
    "verifier.py": [VERIFIER, VERIFIER.replace("42", "43"), "def verify(response): ...", None],
    "task_data.py": [MODEL, MODEL.replace("answer", "rewsna"), None],
    "kinds.py": ["T = str", "T = int", None],
    "dataset.toml": [MANIFEST, MANIFEST.replace("set", "new"), f"{MANIFEST}authors = 1", None],
    "base/task.toml": ["agent.timeout_sec = 42", "agent.timeout_sec = 24", "", None],
    "base/tests/data": ["2", "3", None],
    "base/README.template.md": ["{{ task_id }} 42", "{{ task_id }} 24", None],
    "lib/helper.py": ["n = 42", "n = 24", "n = 1", None],
    "t/rows/r1/README.md": ["42", "24", None],
    "t/rows/r2/task.toml": ["agent.timeout_sec = 1", "agent.timeout_sec = 2", None],
    "t/rows/r2": [None],
    "t/verifier.py": [VERIFIER.replace("42", "44"), None],
}
START = {
    "a": task({"tests/data": "1", "solution/solve.sh": "true\r\n"}, "org/a"),
    "b": gym_task({"task_data.json": '{"answer": "42"}'}),
    "x/c": task({"tests/test.sh": None}),
    "t": template({"tests/verifier.py": None}),
    "u": template({"tasks.jsonl": rows("q1"), "instruction.template.md": "Write {{ answer }}.\n"}),
    **{name: SHARED[name][0] for name in ("verifier.py", "task_data.py", "kinds.py")},
    "dataset.toml": MANIFEST,
    "base/tests/data": "2",
    "lib/helper.py": "n = 42",
    "t/rows/r1/README.md": "42",
    "../lite.toml": MANIFEST.replace("/set", "/lite"),
}
NEW_NAMES = ["new", "README.md", "test.sh", "verifier.py", "solve.sh", "x.pyc", "tests", ".env"]
HARBORS = {
    "installed": "",
    "removed": "sys.modules['harbor'] = None",
    "upgraded": """
import harbor.models.task.task as module
def stricter(path, load=module.Task):
    load(path)
    assert not (path / "README.md").exists(), "this version refuses a README.md"
module.Task = stricter
sys.path.insert(0, TOOLS + "/harbor")""",
}
UNLOAD = """for name in [*sys.modules]:
    if name.startswith(("doit_harbor", "harbor_publisher")):
        del sys.modules[name]"""
# As in a big dataset, where the helper reaches a task before doit does.
LOOK_AHEAD = """
import os, doit_harbor.cache.lookahead as module
def start(self, *args, start=module.Lookahead.start):
    start(self, *args)
    self._helper and os.waitid(os.P_PID, self._helper, os.WEXITED | os.WNOWAIT)
module._FEWEST, module.cores, module.Lookahead.start = 1, lambda: 2, start
"""
FRESHNESS, SIGNATURE = "doit_harbor/cache/freshness.py", "doit_harbor/cache/signature.py"
READER, DISCOVER = "harbor_publisher/source/reader.py", "harbor_publisher/source/discover.py"
NOTE = "self.others[input] = listing = self.reader.shared(input)"


def undeclared(condition):
    """The mutant that reads such inputs, and does not note them."""
    return READER, NOTE, f"{NOTE}; ({condition}) and self.others.pop(input)"


MUTANTS = {
    "Harbor's version": (FRESHNESS, "(sys.version, harbor)", "sys.version"),
    "this tool's code": (FRESHNESS, 'file.read_bytes() + b"\\0"', 'b""'),
    "the built folder": (FRESHNESS, "None if holds(folder, record.folder)", "None if True"),
    "the task's place": (DISCOVER, "{self.folder}\\0", ""),
    "the row": (DISCOVER, "self.row.digest if", "'' if"),
    "the shared verifier": undeclared("kind == 'file'"),
    "the template's files": undeclared("kind == 'template'"),
    "a shared folder": undeclared("kind == 'layer'"),
    "a layer with into": undeclared("kind == 'whole'"),
    "a row's folder": (
        READER,
        "return self.own[1]",
        "listing = self.own[1]; self.own = ('', {}) if self.task.row else self.own; return listing",
    ),
    "whether a row has a folder": (DISCOVER, "\\0{self.has_row_folder:d}", ""),
    "the lock": (READER, "self.facts.add(name)", "pass"),
    "the spare": (
        "doit_harbor/cache/twins.py",
        "signature) in signature.folders",
        "signature) != hash(())",
    ),
    "the declaration": (FRESHNESS, "key_of(reader.options, judges.key)", "''"),
    "the covered files": (FRESHNESS, "if record.own_input and not", "if False and not"),
    "the model": ("harbor_publisher/pipeline/gate.py", "if faults := v", "if faults := [] and v"),
    "the ctime": ("harbor_publisher/base/listing.py", '"st_ctime_ns", ', ""),
    "the folders' times": (SIGNATURE, "_hash(folders) in signature.folders and ", ""),
    "the root's files": (
        "harbor_publisher/output/compare.py",
        "not _same(entry, found[name], loose)",
        "False",
    ),
    "the checked manifest": ("doit_harbor/targets/gate.py", ", sha256_of(entry))", ")"),
}
BASE, LIB = "Shared('src/base'%s)", "Shared('src/lib', into='tests/%s')"
SOME = ", select=['x/*', 'r1']"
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
}

# An index into whatever exists when the step runs.
PICK = range(998)
EITHER = [False, True]
CHANGES = []


def change(weight, **choices):
    """A kind of step, with how often it is taken and the values of each argument."""
    return lambda method: CHANGES.extend([(method, choices)] * weight)


def pick(items, index):
    items = sorted(items)
    return [items[index % len(items)]] if items else []


def folder_of(whole, name):
    return {path: item for path, item in (whole or {}).items() if path.split("/")[0] == name}


def edited(data):
    """Of the same size, and still valid in most files."""
    for old, new in ((b"42", b"24"), (b"24", b"42"), (b"r1", b"r3"), (b"rg/", b"gr/")):
        if old in data:
            return data.replace(old, new)
    return data.swapcase()


class Builds(RuleBasedStateMachine):
    def __init__(self, tools):
        super().__init__()
        self.tools = tools
        self.top = Path(tempfile.mkdtemp(dir=tools))
        self.repo = Repo(self.top / "repo")
        self.repo.add(START)
        self.declare({name: values[0] for name, values in SETTINGS.items()})
        self.harbor, self.tool = "installed", "old"
        self.chance = random.Random(0)
        self.looks = itertools.cycle(["", LOOK_AHEAD])
        self.passed_under = {}
        self.locks = []
        self.unpublished = set()
        assert self.run("publish")

    def teardown(self):
        remove(str(self.top))

    @rule(salt=st.integers())
    def step(self, salt):
        """Change something; then a command may run, and a refusal may be undone.

        Left to draw the change, hypothesis takes a few again and again and most never, so what
        it draws only seeds a fair choice.
        """
        self.chance.seed(f"{self.chance.random()} {salt}")
        choose = self.chance.choice
        method, choices = choose(CHANGES)
        given = {name: choose(values) for name, values in choices.items()}
        then, undo = choose(["publish"] * 4 + ["check", None]), choose([True] * 7 + [False])
        note(f"{method.__name__}({given}), {then=}, {undo=}")
        method(self, **given)
        if then and not self.run(then) and undo:
            self.put_back()
            self.run("publish")

    def run(self, command):
        """Run doit, and judge it against a clean publish. Returns whether they succeeded."""
        repo, context = self.repo, (self.harbor, self.tool)
        setup = f"import sys; TOOLS = {str(self.tools)!r}; sys.path[:0] = [TOOLS + '/{self.tool}']"
        setup += f"\n{UNLOAD}\n{HARBORS[self.harbor]}"
        before = tree(repo.out)
        look = next(self.looks)
        result = repo.doit(command, "format=json", before=setup + look)
        afresh, clean = repo.from_nothing(before=setup)
        report = result.dataset
        assert (result.status == 0) == (afresh.status == 0), (result, afresh)
        assert tree(repo.out) == (clean if clean and command != "check" else before)

        built = set(report["built"])
        if clean:
            ids = set(afresh.dataset["built"])
            differing = {id for id in ids if folder_of(before, id) != folder_of(clean, id)}
            unproven = {id for id in ids if self.passed_under.get(id) != context}
            assert built <= differing | unproven | self.unpublished
            assert built >= unproven & self.passed_under.keys()
            assert report["diagnostics"] == afresh.dataset["diagnostics"]
            self.good, self.good_settings = tree(repo.src), self.settings
        self.passed_under |= dict.fromkeys(built, context)
        for id in report["failed"]:
            self.passed_under.pop(id, None)
        self.unpublished = set() if clean and command != "check" else self.unpublished | built
        return bool(clean)

    def put_back(self):
        """Make the source what it was at the last success, touching only what differs."""
        self.declare(self.good_settings)
        for path, item in tree(self.repo.src).items():
            if self.good.get(path) != item and os.path.lexists(self.repo.src / path):
                remove(str(self.repo.src / path))
        for path, (mode, data) in sorted(self.good.items()):
            if not os.path.lexists(self.repo.src / path):
                write(self.repo.src, {path: FOLDER if S_ISDIR(mode) else data or b""})
                (self.repo.src / path).chmod(S_IMODE(mode))

    def declare(self, settings):
        self.settings = settings
        self.repo.declare(", ".join(f"{name}={value}" for name, value in settings.items()))

    def tasks(self):
        found = (config.parent for config in self.repo.src.rglob("task.toml"))
        return [folder for folder in found if folder.name != "base"]

    def paths(self, index, kind, tops=None):
        tops = self.tasks() if tops is None else tops
        found = (path for top in tops for path in [top, *top.rglob("*")])
        return pick((path for path in found if not path.is_symlink() and kind(path)), index)

    def alter(self, path, how, name="new"):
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

    @change(4, at=PICK, how=["append", "edit unseen", "chmod", "touch"])
    def edit_file(self, at, how):
        for path in self.paths(at, Path.is_file):
            self.alter(path, how)

    @change(2, at=PICK, how=["remove", "rename", "to folder", "to link"])
    def replace_file(self, at, how):
        for path in self.paths(at, Path.is_file):
            self.alter(path, how)

    @change(
        3,
        at=PICK,
        how=["add file", "add file", "add folder", "chmod", "rename", "remove"],
        name=NEW_NAMES,
    )
    def change_folder(self, at, how, name):
        for path in self.paths(at, Path.is_dir):
            self.alter(path, how, name)

    @change(2, at=PICK, to=["x/{}", "y/{}", "{}", "d", "x/a"], copy=EITHER)
    def move_task(self, at, to, copy):
        for folder in pick(self.tasks(), at):
            target = self.repo.src / to.format(folder.name)
            if not os.path.lexists(target) and folder not in target.parents:
                target.parent.mkdir(exist_ok=True)
                shutil.copytree(folder, target, symlinks=True) if copy else folder.rename(target)

    @change(1, at=PICK)
    def remove_task(self, at):
        for folder in pick(self.tasks(), at):
            remove(str(folder))

    @change(2, ids=["", "1", "2", "12", "12", "21", "13", "123", "321"], edit=EITHER)
    def change_rows(self, ids, edit):
        text = rows(*(f"r{n}" for n in ids)).replace('"answer": "r', '"answer": "R', edit)
        for path in self.paths(0, lambda path: path.name == "tasks.jsonl" and path.is_file()):
            edit_unseen(path, text.encode())

    @change(2, back=EITHER)
    def move_row(self, back):
        """To another template: the id, the row and both templates' files stay as they were."""
        files = sorted(filter(Path.is_file, self.repo.src.rglob("tasks.jsonl")), reverse=back)
        if len(files) > 1:
            lines = files[0].read_bytes().splitlines(keepends=True)
            files[0].write_bytes(b"".join(lines[:-1]))
            files[1].write_bytes(b"".join([files[1].read_bytes(), *lines[-1:]]))

    @change(10, what=[(name, text) for name in SHARED for text in SHARED[name]])
    def change_shared_file(self, what):
        path, text = self.repo.src / what[0], what[1]
        if text and path.is_file():
            edit_unseen(path, text.encode())
        elif all(folder.is_dir() or not os.path.lexists(folder) for folder in path.parents):
            remove(str(path))
            write(path.parent, {path.name: text})

    @change(2, at=PICK, how=["append", "edit unseen", "chmod", "remove", "to link"])
    def damage_built_file(self, at, how):
        tops = [self.repo.out, *self.repo.path.glob(".out.publish/s*/*")]
        for path in self.paths(at, lambda path: path.is_file() and path.name != MARKER, tops):
            self.alter(path, how)

    @change(4, at=PICK, how=["add file", "add folder", "chmod", "remove"])
    def damage_built_folder(self, at, how):
        for path in self.paths(
            at, Path.is_dir, [*self.repo.out.glob("*"), *self.repo.path.glob(".out.publish/spare")]
        ):
            self.alter(path, how)

    @change(
        2,
        what=["out", ".out.publish", ".out.publish/spare", ".doit.db.harbor"],
        junk=[None, None, None, *PICK[::333]],
    )
    def lose(self, what, junk):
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

    @change(4, back=PICK)
    def release(self, back):
        """Release; or go back to the lock of an earlier release, as a checkout does."""
        lock = self.repo.path / "harbor.lock"
        if back % 3 == 0 and self.locks:
            edit_unseen(lock, self.locks[back % len(self.locks)])
        elif self.settings["lock"] and self.run("release"):
            self.locks.append(lock.read_bytes())
            if back % 3 == 1:
                # As after a pull: the same content, released elsewhere under higher versions.
                edit_unseen(lock, lock.read_bytes().replace(b'"1.', b'"7.'))

    @change(1, copy=EITHER)
    def move_repo(self, copy):
        target = self.top / f"{self.repo.path.name}+"
        shutil.copytree(self.repo.path, target, True) if copy else self.repo.path.rename(target)
        self.repo = Repo(target)
        self.declare(self.settings)

    @change(5, what=[(name, value) for name in SETTINGS for value in SETTINGS[name]])
    def change_setting(self, what):
        self.declare(self.settings | dict([what]))

    @change(2, harbor=[*HARBORS], tool=["old", "new"])
    def upgrade(self, harbor, tool):
        self.harbor, self.tool = harbor, tool


def explore(folder, examples, mutant=None):
    for version in ("old", "new"):
        for package in ("rules/doit_harbor", "publisher/harbor_publisher"):
            copy = folder / version / Path(package).name
            shutil.copytree(PROJECT / package, copy, ignore=lambda *_: ["__pycache__"])
        if mutant:
            file, old, new = mutant
            text = (folder / version / file).read_text()
            assert old in text
            (folder / version / file).write_text(text.replace(old, new))
    compileall.compile_dir(folder / "old", quiet=2)
    compileall.compile_dir(folder / "new", quiet=2)
    with open(folder / "new/harbor_publisher/container/test.sh", "a") as file:
        file.write("# A newer version\n")
    write(folder, {"harbor/harbor-99.dist-info/METADATA": "Name: harbor\nVersion: 99\n"})
    # Shrinking would take many minutes, and a run has few steps.
    limits = settings(
        max_examples=examples,
        stateful_step_count=25,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Builds(folder), settings=limits)


@pytest.mark.parametrize(
    "examples",
    [pytest.param(10, marks=pytest.mark.exhaustive), pytest.param(150, marks=pytest.mark.long)],
)
def test_an_incremental_build_equals_a_clean_one(tmp_path, examples):
    explore(tmp_path, examples)


@pytest.mark.long
@pytest.mark.parametrize("dependency", MUTANTS)
def test_taking_out_a_dependency_is_caught(tmp_path, dependency):
    with pytest.raises(AssertionError) as raised:
        explore(tmp_path, 150, MUTANTS[dependency])
    # By a comparison with the clean build, and not because the mutant crashes.
    assert raised.traceback[-1].name == "run"
    assert raised.traceback[-1].path == Path(__file__)


@pytest.mark.parametrize("dependency", MUTANTS)
def test_each_mutant_fits_the_code(dependency):
    file, old, _ = MUTANTS[dependency]
    top = "rules" if file.startswith("doit_harbor") else "publisher"
    assert old in (PROJECT / top / file).read_text()
