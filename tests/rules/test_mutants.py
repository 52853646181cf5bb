"""The staleness test sees each dependency that is taken out of a record or of a verdict's key."""

from typing import NamedTuple

import pytest

from staleness_model import SETTINGS, TEXTS, Builds, Stale
from support import PROJECT

FRESHNESS, SIGNATURE = "doit_harbor/cache/freshness.py", "doit_harbor/cache/signature.py"
READER, DISCOVER = "harbor_publisher/source/reader.py", "harbor_publisher/source/discover.py"
SUMMARY, PARTS = "harbor_publisher/model/summary.py", "harbor_publisher/model/parts.py"
CHECKERS = "harbor_publisher/pipeline/checkers.py"


class Mutant(NamedTuple):
    edit: tuple[str, str, str]
    """A file, a text in it, and the text that takes its place."""
    script: list
    """The steps after a first publish. The last one exposes the mutant."""


def mutant(file, old, new, *steps, then="publish"):
    return Mutant((file, old, new), [*steps, then])


def undeclared(kind, *steps):
    """Return the mutant that reads this kind of input and does not record it."""
    note = "self.others[input] = listing = self.reader.shared(input)"
    return mutant(READER, note, f"{note}; kind == {kind!r} and self.others.pop(input)", *steps)


def text(name, number):
    return "set_file", name, TEXTS[name][number]


EDIT = "edit_file", "src/a/tests/data", "append"
RMDIR = "remove_empty_folder", "src/b/tests/scratch"
SETUID = "flip_file_mode", "src/a/tests/test.sh", 0o4000
STRICTER_HARBOR = "upgrade", "upgraded", "old"
WITHOUT_GIT = READER, "self.facts.add(name)", "name.startswith('git:') or self.facts.add(name)"
NO_EMPTY_FOLDERS = (
    SUMMARY,
    "seen = keys.seen_path",
    """if mode & 0o40000 and not any(other.startswith(f"{path}/") for other in content):
            continue
        seen = keys.seen_path""",
)

# fmt: off
MUTANTS = {
    # What a task's record rests on.
    "Harbor's version": mutant(
        FRESHNESS, "(sys.version, harbor)", "sys.version", STRICTER_HARBOR),
    "this tool's code": mutant(
        FRESHNESS, 'file.read() + b"\\0"', 'b""', ("upgrade", "installed", "new")),
    "the built folder": mutant(
        FRESHNESS, "None if holds(folder, record.folder)", "None if True",
        ("damage_built_file", "out/a/instruction.md", "append")),
    "the task's place": mutant(
        DISCOVER, "{self.folder}\\0", "", ("move_row", "src/t/tasks.jsonl", "src/u/tasks.jsonl")),
    "the row": mutant(
        DISCOVER, "self.row.digest if", "'' if", ("change_rows", "src/t/tasks.jsonl", "12", "R")),
    "the shared verifier": undeclared("file", text("verifier.py", 1)),
    "the template's files": undeclared(
        "template", ("edit_file", "src/t/instruction.template.md", "append")),
    "a shared folder": undeclared("layer", text("base/tests/data", 1)),
    "a layer with into": undeclared("whole", text("lib/helper.py", 1)),
    "a row's folder": mutant(
        READER, "return self._with_git(path, self.own[1])",
        "listing = self._with_git(path, self.own[1]);"
        " self.own = ('', {}) if self.task.row else self.own; return listing",
        text("t/rows/r1/README.md", 1)),
    "whether a row has a folder": mutant(
        DISCOVER, "\\0{self.has_row_folder:d}", "", text("t/rows/r2/task.toml", 0)),
    "what git ignores": mutant(*WITHOUT_GIT, ("set_gitignore", "**/tests/data")),
    "what git tracks": mutant(
        *WITHOUT_GIT, ("set_gitignore", "**/tests/data"), ("track", "src"), "publish",
        ("track", None)),
    "the lock": mutant(READER, "self.facts.add(name)", "pass", ("release", "elsewhere")),
    "whether the run releases": mutant(
        READER, "self.facts.add(name)", "name == 'releasing' or self.facts.add(name)",
        ("change_setting", "checks", []), "publish", then=("release", "here")),
    "the spare": mutant(
        "doit_harbor/cache/twins.py", "signature) in signature.folders", "signature) != hash(())",
        ("damage_built_folder", ".out.publish/spare/b", "add file"), ("remove_task", "src/a")),
    "the declaration": mutant(
        FRESHNESS, "key_of(reader.options, checkers.key)", "key_of(checkers.key)",
        ("change_setting", "shared", SETTINGS["shared"][1])),
    "the covered files": mutant(
        FRESHNESS, "if record.own_input and not", "if False and not", EDIT),
    "the model": mutant(
        "harbor_publisher/pipeline/whole.py", "if faults := v", "if faults := [] and v",
        text("task_data.py", 1)),
    "the ctime": mutant(
        "harbor_publisher/base/listing.py", '"st_ctime_ns", ', "",
        ("edit_file", "src/a/instruction.md", "edit unseen")),
    "the folders' times": mutant(
        SIGNATURE, "_hash(folders) in signature.folders and ", "",
        ("change_folder", "src/a/tests", "add file", "new")),
    "the root's files": mutant(
        "harbor_publisher/output/compare.py", "not _same(entry, found[name], loose)", "False",
        text("dataset.toml", 1)),
    "the checked manifest": mutant(
        "doit_harbor/commands/check.py", ", sha256_of(entry))", ", '')", text("dataset.toml", 2)),
    "the checkers": mutant(
        FRESHNESS, "key_of(reader.options, checkers.key)", "key_of(reader.options)",
        ("flip_file_mode", "src/a/tests/data", 0o020), "publish", text("rule/body.sh", 1)),
    "that the adapter has finished": mutant(
        "doit_harbor/runner.py", "if not (task.actions and task.name in self._makers):", "if True:",
        ("set_adapter", "m1 m2"), "publish", ("stop_adapter", "SIGKILL")),

    # What a verdict's key rests on.
    "a trial's empty folders": mutant(*NO_EMPTY_FOLDERS, RMDIR),
    "a grade's empty folders": mutant(*NO_EMPTY_FOLDERS, "grade", RMDIR, then="grade"),
    "a trial's modes": mutant(
        SUMMARY, "mode_in_any_clone(mode), sha256", "0, sha256",
        ("flip_file_mode", "src/a/tests/test.sh", 0o111)),
    "a trial's settings": mutant(
        SUMMARY, "parts.setdefault(part, []).append(keys.seen_setting(key, value))", "pass",
        text("base/task.toml", 0)),
    "the solution": mutant(
        SUMMARY, "keys.oracle_view(common, view(Viewer.ORACLE))", "common",
        text("b/solution/answer.md", 1)),
    "a wrong answer": mutant(
        SUMMARY, "of_solution, answer)", "of_solution, [])",
        text("b/wrong/x/answer.md", 2)),
    "a variable's value": mutant(
        "harbor_publisher/proof/inputs.py", "(variable.name, value)", "(variable.name, '')",
        ("set_variable", "2")),
    "the example": mutant(
        SUMMARY, "example_view(common, of_solution, examples)", "example_view('', [], [])",
        text("b/instruction.md", 1), "publish", text("b/instruction.md", 0)),
    "the tests": mutant(SUMMARY, "(Viewer.AGENT, Viewer.VERIFIER)", "(Viewer.AGENT)", EDIT),
    "what a compose file can mount": mutant(
        PARTS, "usual), self.sees_all)", "usual), Viewer.NOBODY)",
        text("base/environment/docker-compose.yaml", 0), "publish", text("t/rows/r1/README.md", 1)),
    "a house rule's modes": mutant(CHECKERS, "digest, unusual)", "digest, {})", SETUID),
    "the setuid bit alone": mutant(CHECKERS, "if mode not in", "if mode & ~0o4000 not in", SETUID),
    "a house rule's files": mutant(
        CHECKERS, "(rule.key, place,", "('', place,",
        ("flip_file_mode", "src/a/tests/data", 0o020), "publish", text("rule/body.sh", 1)),
    "what a house rule's script imports": mutant(
        "harbor_publisher/checks/house_files.py", '"{name} {digest}"', '"{name}"',
        ("flip_file_mode", "src/a/tests/data", 0o020), "publish", text("rule/body.sh", 1)),
    "the id that a house rule is given": mutant(
        CHECKERS, "rule.key, place,", "rule.key, '',", ("move_task", "src/b", "d", "move")),
    "a base image": mutant(SUMMARY, "parts[part] = [keys.seen_digest(digest)]", "pass",
        text("image/data", 1)),
    "a base, in a record": mutant(
        READER, "self.facts.add(name)", "name.startswith('base:') or self.facts.add(name)",
        text("image/below.Dockerfile", 1)),
    "the images' lock": mutant(
        READER, "self.facts.add(name)", "name.startswith('image:') or self.facts.add(name)",
        ("push_images", None), "publish", ("push_images", "a")),
    "the Harbor that checked": mutant(
        CHECKERS, "keys.harbor_check(self.installed, digest)", "digest", STRICTER_HARBOR),
}
# fmt: on


@pytest.mark.exhaustive
@pytest.mark.parametrize("dependency", MUTANTS)
def test_taking_out_a_dependency_is_caught(tmp_path, dependency):
    edit, script = MUTANTS[dependency]
    Builds(tmp_path).play(script)
    builds = Builds(tmp_path, edit)
    builds.play(script[:-1])
    with pytest.raises(Stale):
        builds.play(script[-1:])
    # In the stand-in for a trial, every example passes, which fails the run.
    errors = [
        one["code"] for one in builds.last.report["diagnostics"] if one["severity"] == "error"
    ]
    assert builds.last.ok or errors == ["example-passes"], (
        "the mutant must be stale, and not broken"
    )


@pytest.mark.long
@pytest.mark.parametrize("dependency", ["a trial's empty folders", "the setuid bit alone"])
def test_a_walk_finds_a_stale_pass_with_no_script(tmp_path, dependency):
    with pytest.raises(Stale):
        for seed in range(20):
            builds = Builds(tmp_path, MUTANTS[dependency].edit)
            builds.walk(seed, length=10)
    assert builds.last.ok


@pytest.mark.parametrize("dependency", MUTANTS)
def test_each_mutant_fits_the_code(dependency):
    file, old, _ = MUTANTS[dependency].edit
    top = "rules" if file.startswith("doit_harbor") else "publisher"
    assert (PROJECT / top / file).read_text().count(old) == 1
