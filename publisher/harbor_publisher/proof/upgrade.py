"""The migration of the passes of 0.1 and 0.2, whose keys hash the whole task."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from stat import S_IFMT, S_ISDIR, S_IXUSR

from ..base.problems import collecting
from ..base.reading import MAX_DATA, MIB, lookup
from ..base.toml_edit import with_values
from ..model import keys
from ..model.entries import Content, Entries, content_of, empty_folders
from ..model.keys import content_digest
from ..model.parts import VERSION
from ..model.plan import Plan
from ..model.schema import steps_of
from ..options import TrialOptions
from .cases import Case
from .proving import Proof
from .verdicts import OLD_RUN, PASSED

OldKeys = Callable[[Case, Plan], Iterator[str]]


def adopt_old_passes(proof: Proof, old_keys: OldKeys) -> None:
    """Store each old pass that is still valid under today's key."""
    ledger = proof.ledger
    old = {key for key, found in ledger.by_key.items() if found[0].run == OLD_RUN}
    old = {key for key in old if not ledger.by_key[key][0].note}  # A note says "not graded".
    plan_of, spent = lru_cache(maxsize=1)(proof.checked.plan), set()
    for case in proof.due() if old else ():
        if case.kind in ("example", "nop"):
            continue  # Those releases played no example, and did not store what nop earned.
        with collecting([]):
            plan = plan_of(case.task)
            found = old.intersection(old_keys(case, plan))
            spent |= found  # An old pass is used once, or it could match after a later change.
            # An old pass does not say whether an empty folder, or a base image, was there.
            holds = not (proof.forced or plan.bases or empty_folders(plan.entries))
            if found and holds and case.key not in ledger.by_key:
                ledger.add(case.key, PASSED, task=case.task)
    ledger.drop(spent)


def old_trial_keys(conditions: str, case: Case, plan: Plan) -> Iterator[str]:
    if case.kind == "wrong":
        files = plan.wrong[case.answer]
        script = files.get("solution/solve.sh")
        # A script with CRLF never ran, and that was taken for a refusal.
        if not empty_folders(files) and not (script and b"\r\n" in script.head(MIB)):
            yield keys.case(conditions, _wrong_digest(files), _play_digest(plan))
        return
    yield keys.case(conditions, case.role, _play_digest(plan))
    # In the first format, an oracle that stopped early was taken for a pass.
    if not any("min_reward" in step for step in steps_of(plan.config)):
        for content in _under_each_umask(plan):
            yield keys.case(conditions, case.role, content_digest(content))


def old_grade_key(options: TrialOptions, plan: Plan) -> str:
    wrong = map(_wrong_digest, plan.wrong.values())
    return keys.old_grade(
        sys.version, options.reward, options.reward_key, _play_digest(plan), wrong
    )


def _play_digest(plan: Plan) -> str:
    toml = plan.before_version or plan.entries["task.toml"]
    text = toml.read(MAX_DATA).decode()
    if lookup(plan.config, *VERSION) is not None:
        text = with_values(text, {VERSION: None})
    unversioned = toml.mode, hashlib.sha256(text.encode()).hexdigest()
    return keys.old_task(content_of(plan.entries) | {"task.toml": unversioned})


def _wrong_digest(files: Entries) -> str:
    return keys.old_wrong_answer(content_of(files))


def _under_each_umask(plan: Plan) -> Iterator[Content]:
    """The first format hashed all modes, so it shows the umask of the clone that played."""
    content = content_of(
        plan.entries | {"task.toml": plan.before_version or plan.entries["task.toml"]}
    )
    yield content
    for umask in (0o022, 0o002, 0o027, 0o077):
        cloned = dict(content)
        for path in content.keys() - plan.generated:
            mode, sha256 = content[path]
            bits = 0o777 if S_ISDIR(mode) or mode & S_IXUSR else 0o666
            if plan.entries[path].origin:
                cloned[path] = S_IFMT(mode) | bits & ~umask, sha256
        yield cloned
