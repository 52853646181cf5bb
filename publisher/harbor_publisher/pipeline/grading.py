"""`doit grade`: a task's answer must pass its Python verifier, and nothing else may."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..base.problems import Problem, Refused, collecting, refused
from ..base.processes import cores
from ..base.reading import MAX_RENDERED, MAX_SCRIPT, lookup
from ..grade.pool import Pool, Reply, pool
from ..model.entries import Entries, is_file, key_of
from ..model.places import at_its_cause, at_wrong_answer
from ..model.plan import Plan
from ..model.summary import Tally
from ..options import TrialOptions, reward_in
from .task import Passed, owned_by

T = TypeVar("T")
_MISSING_PACKAGE = re.compile(r"^ModuleNotFoundError: No module named '(?!nemo_gym)(\w+)'", re.M)
_NEEDS = "needs the package "


class Grading:
    """Of one dataset in one run. A verdict in `known` is empty, or says what was not graded."""

    def __init__(self, passed: Passed, trials: TrialOptions, known: dict[str, Any]) -> None:
        self._passed, self._trials, self._known = passed, trials, known
        judge = sys.version, trials.reward, trials.reward_key
        self.keys = {
            id: key_of(judge, built.play_digest, sorted(built.wrong.values()))
            for id, built in passed.built.items()
            if built.shim
        }
        self._verdicts: dict[str, list[str]] = {}
        self.problems: list[Problem] = []

    def unproven(self) -> list[str]:
        return [id for id, key in self.keys.items() if key not in self._known]

    def grade(self, forced: bool) -> None:
        for key in self.keys.values() if forced else ():
            self._known.pop(key, None)
        for id, verdict in self._each(self.unproven(), self._grade):
            self._verdicts[id] = verdict
            if not any(
                reason.startswith(_NEEDS) for reason in verdict
            ):  # It may be installed later.
                self._known[self.keys[id]] = verdict

    def tally(self) -> Tally:
        failed = {problem.task for problem in self.problems}
        verdicts = {
            id: self._verdicts.get(id, self._known.get(key, ["not reached"]))
            for id, key in self.keys.items()
            if id not in failed
        }
        passed = {id for id, verdict in verdicts.items() if not verdict}
        others = Counter(verdict[0] for verdict in verdicts.values() if verdict)
        others["no Python verifier"] = len(self._passed.built) - len(self.keys)
        graded, earlier = len(self._verdicts) + len(failed), len(passed - self._verdicts.keys())
        return Tally(graded, len(passed), len(failed), dict(+others), earlier)

    def rewards_for(self, workspace: str) -> dict[str, dict[str, Any]]:
        """What each task's verifier gives for a copy of a folder of the author's."""

        def rewards(servers: Pool, id: str, plan: Plan) -> dict[str, Any]:
            if id not in self.keys:
                cure = "`doit trial` plays a task that has a test.sh of its own"
                raise refused("no-reward", "", "the task has no Python verifier", help=cure)
            reply = servers.run(plan, self._passed.folder(id), None, workspace)
            if not reply.rewards:
                raise Refused(self._placed(_no_reward("the workspace", reply), plan, ""))
            return reply.rewards

        return dict(sorted(self._each(list(self._passed.built), rewards)))

    def _each(
        self, ids: list[str], work: Callable[[Pool, str, Plan], T]
    ) -> Iterator[tuple[str, T]]:
        if not ids:
            return
        from concurrent.futures import ThreadPoolExecutor

        def one(id: str) -> T:
            with owned_by(self._passed.source.tasks[id]):
                value = work(servers, id, self._passed.plan(id))
                if not self._passed.is_intact(id):
                    raise refused("changed-while-read", "", "the built folder changed meanwhile")
                return value

        threads = ThreadPoolExecutor(size := min(cores(), len(ids)))
        try:
            with pool(size) as servers:
                futures = {id: threads.submit(one, id) for id in ids}
                for done, (id, future) in enumerate(futures.items()):
                    self._passed.show("grading", done, len(ids), len(self.problems))
                    with collecting(self.problems):
                        yield id, future.result()
        finally:
            threads.shutdown(cancel_futures=True)

    def _grade(self, servers: Pool, id: str, plan: Plan) -> list[str]:
        answers = {"answer.md": _answer(plan.entries), "the empty workspace": None}
        gaps = [] if answers["answer.md"] is not None else ["no answer.md"]
        if gaps:
            del answers["answer.md"]
        for name, files in plan.wrong.items():
            if "solution/solve.sh" in files:
                gaps.append("a wrong answer is a solve.sh")
            else:
                answers[f"wrong/{name}"] = _answer(files)
        problems = []
        for what, answer in answers.items():
            reply = servers.run(plan, self._passed.folder(id), answer)
            if not (problem := self._judge(what, reply)):
                continue
            if excuse := _excuse(plan, what, reply):
                gaps.insert(0, excuse)
            else:
                problems.append(self._placed(problem, plan, what))
            if problem.code == "no-reward":
                break  # The others would only fail in the same way.
        if problems:
            raise Refused(*problems)
        return gaps[:1]

    def _judge(self, what: str, reply: Reply) -> Problem | None:
        passing, reward = self._trials.reward, reward_in(reply.rewards, self._trials.reward_key)
        if reward is None:
            return _no_reward(what, reply)
        if what == "answer.md" and reward < passing:
            message = f"answer.md scored {reward:g}, below {passing:g}"
            return Problem("oracle-failed", "", message, detail=_end_of(reply.log))
        if what != "answer.md" and reward >= passing:
            code = "wrong-passed" if what.startswith("wrong/") else "nop-passed"
            return Problem(code, "", f"{what} scored {reward:g}, which passes")
        return None

    def _placed(self, problem: Problem, plan: Plan, what: str) -> Problem:
        base = self._passed.reader.options.base
        return at_its_cause(at_wrong_answer(problem, plan, what), plan, "/tests", base)


def _answer(entries: Entries) -> bytes | None:
    path = "solution/answer.md"
    return entries[path].read(MAX_RENDERED) if is_file(entries, path) else None


def _no_reward(what: str, reply: Reply) -> Problem:
    cause = "" if reply.in_time else ": it timed out"
    message = f"the verifier gave no reward to {what}{cause}"
    return Problem("no-reward", "", message, detail=_end_of(reply.log))


def _excuse(plan: Plan, what: str, reply: Reply) -> str | None:
    """Why a failure here says nothing of how the task grades in its container."""
    assert plan.verifier
    left_behind = any(problem.code == "missing-module" for problem in plan.problems)
    if (missing := _MISSING_PACKAGE.search(reply.log)) and not reply.rewards and not left_behind:
        return _NEEDS + missing[1]
    if what == "answer.md" and reply.rewards and "solution/solve.sh" not in plan.generated:
        return "its solution is a solve.sh"
    folders = "|".join(
        map(re.escape, ["/tests", str(lookup(plan.config, "environment", "workdir") or "/app")])
    )
    code = plan.verifier.read(MAX_SCRIPT).decode(errors="replace")
    names_one = re.search(f"[\"']({folders})[/\"']", code)
    blind = "FileNotFoundError" in reply.log or (what == "answer.md" and reply.rewards)
    return "it reads a path of the container" if names_one and blind else None


def _end_of(log: str) -> str:
    _, start, traceback = log.rpartition("Traceback (most recent call last)")
    lines = (start + traceback).splitlines()
    return "\n".join(line[:300] for line in lines[-30 if start else -5 :])
