"""The ledger of verdicts, and the files that carry them between machines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harbor_publisher.proof.passes import PassesFolder
from harbor_publisher.proof.verdicts import BROKE, FAILED, PASSED, Ledger, Verdict, note_of

RESULTS = {"p": PASSED, "f": FAILED, "b": BROKE}


def verdicts(runs):
    """A word is a run and a letter a verdict. Capitals are those of `doit -a`."""
    return [
        Verdict("key", f"{number:020x}", serial, RESULTS[letter.lower()], run.isupper(), "tâche")
        for number, run in enumerate(runs.split(), 1)
        for serial, letter in enumerate(run)
    ]


@pytest.mark.parametrize(
    ("runs", "valid", "history"),
    [
        ("p pp", 3, (3, 0)),
        ("p f", 0, (1, 1)),
        ("fpp", 0, (2, 1)),
        ("p f p", 1, (2, 1)),
        ("p b pb", 2, (2, 0)),
        ("pp P", 1, (3, 0)),
        ("p B", 0, (1, 0)),
        ("f ppppp", 5, (5, 1)),
        ("f PPPP P", 1, (5, 1)),
        ("f PPPPPB", 5, (5, 1)),
        ("f PPPPP", 5, (5, 0)),
        ("f PPPPP f", 0, (5, 1)),
    ],
)
@given(data=st.data())
def test_what_counts_in_whatever_order_and_however_often_it_is_read(runs, valid, history, data):
    ledger = Ledger(data.draw(st.permutations(verdicts(runs) * 2)))
    assert len(ledger.valid("key")) == valid
    assert ledger.history("key") == history


@pytest.mark.parametrize(
    ("runs", "has_failed"),
    [("p f", True), ("fp", True), ("f b", True), ("f p", False), ("b", False)],
)
def test_a_failure_is_the_last_word_until_a_later_run_passes(runs, has_failed):
    assert bool(Ledger(verdicts(runs)).last_failure("key")) == has_failed


def test_an_input_that_is_not_known_now_is_taken_to_be_what_it_last_was():
    failure, success = verdicts("f p")
    old, new = {"image": ["old"]}, {"image": ["id", "new"]}
    ledger = Ledger(
        [failure._replace(note=note_of(0, old)), success._replace(note=note_of(1, new))]
    )
    assert ledger.history("key") == ledger.history("key", {"image": ["new"]}) == (1, 0)
    assert ledger.history("key", old) == (0, 1)
    assert ledger.history("key", {"image": ["third"]}) == (0, 0)


def test_a_failure_outweighs_the_pass_of_a_machine_whose_clock_is_ahead():
    ledger = Ledger([Verdict("key", "e" * 20, 1, PASSED)])
    ledger.add("key", FAILED)
    assert ledger.valid("key") == []


@pytest.fixture
def file(tmp_path):
    folder = PassesFolder(str(tmp_path))
    for verdict in verdicts("pfb"):
        folder.write(verdict)
    [file] = tmp_path.iterdir()
    return file


def test_a_file_as_git_an_editor_or_an_artifact_leaves_it(file):
    saved = b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    file.unlink()
    (file.parent / "shard-1").mkdir()
    (file.parent / "shard-1/renamed.txt").write_bytes(saved)
    (file.parent / ".gitkeep").touch()
    assert PassesFolder(str(file.parent)).read() == (verdicts("pfb"), [])


def test_no_damage_gives_a_verdict_that_was_not_written(file):
    whole = file.read_bytes()
    lines = whole.splitlines(keepends=True)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    dropped = [b"".join(lines[:at] + lines[at + 1 :]) for at in range(len(lines) - 1)]
    for damaged in (*flipped[:-1], *dropped, b"\xff\0", b"[" * 100_000, b"null"):
        file.write_bytes(damaged)
        found, [warning] = PassesFolder(str(file.parent)).read()
        assert (found, warning.code, warning.path) == ([], "bad-passes", str(file))


def test_a_file_that_a_full_disk_cut_keeps_its_whole_lines(file):
    whole = file.read_bytes()
    for at in range(len(whole)):
        file.write_bytes(whole[:at])
        kept = max(0, whole[: at + 1].count(b"\n") - 1)
        assert PassesFolder(str(file.parent)).read() == (verdicts("pfb")[:kept], [])


def test_a_line_that_was_cut_does_not_spoil_the_next(tmp_path):
    folder, (first, second) = PassesFolder(str(tmp_path)), verdicts("pf")
    folder.write(first)
    with next(tmp_path.iterdir()).open("a") as file:
        file.write('{"task": "t')
    folder.write(second)
    assert folder.read() == ([first, second], [])


@pytest.mark.parametrize(("version", "said"), [("3", "newer"), ('"png"', "no run wrote it")])
def test_another_format_is_named(file, version, said):
    file.write_text(file.read_text().replace('"format": 2', f'"format": {version}'))
    found, [warning] = PassesFolder(str(file.parent)).read()
    assert found == []
    assert said in warning.message


def test_no_one_is_told_to_delete_a_file_of_their_own(tmp_path):
    (tmp_path / "dodo.py").write_text("import doit")
    _, [warning] = PassesFolder(str(tmp_path)).read()
    assert "a folder of their own" in warning.help
