"""The folder that Harbor writes for a trial."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..base.problems import Problem
from ..base.processes import ending, last_lines, tail
from ..base.reading import lookup
from ..model.layout import step_prefix

_NO_REWARD = {
    "RewardFileNotFoundError": "it wrote no reward file",
    "RewardFileEmptyError": "its reward file is empty",
    "VerifierOutputParseError": "Harbor refuses its reward file",
    "VerifierTimeoutError": "it timed out",
}
# Harbor goes on to the verifier after these, so the reward decides.
_AGENTS_OWN = ("AgentTimeoutError", "NonZeroAgentExitCodeError")
NEVER_RETRIED = frozenset([*_NO_REWARD, "AgentTimeoutError"])
_HINTS = {
    "VerifierOutputParseError": "write one number to reward.txt, or an object with nothing but"
    " numbers to reward.json",
    "VerifierTimeoutError": "raise [verifier].timeout_sec, or make the verifier quicker",
    "AgentTimeoutError": "raise [agent].timeout_sec, or make the script quicker",
    "EnvironmentStartTimeoutError": "raise [environment].build_timeout_sec, or make the image"
    " quicker to build",
}
_BLANK = "[REDACTED]"
_BLANKED = Problem(
    "environment-failed",
    "",
    "Harbor broke the trial's result.json when it blanked the value of a [verifier.env] variable",
    help="rename the variable: Harbor takes one for a secret if its name has KEY, SECRET, TOKEN,"
    " PASSWORD, CREDENTIAL or AUTH in it",
)


class TrialResult(NamedTuple):
    folder: Path
    data: dict[str, Any]
    is_broken: bool = False
    """Harbor has blanked something that the result cannot be read without."""

    def rewards(self) -> dict[str, Any]:
        return _rewards(self.data)

    def steps(self) -> dict[str, dict[str, Any]]:
        """Give the rewards of each step that was begun."""
        return {step["step_name"]: _rewards(step) for step in self.data.get("step_results") or []}

    def graded_steps(self) -> int:
        return sum(map(bool, self.steps().values()))

    def last_step(self) -> str:
        return next(reversed(self.steps()), "")

    def errors(self) -> Iterator[tuple[str, str, str]]:
        """Yield each error's step, type and message. The trial does not repeat a step's error."""
        for part in (*(self.data.get("step_results") or []), self.data):
            if error := part.get("exception_info"):
                kind, message = error["exception_type"], error["exception_message"]
                if kind == "ValidationError" and "for VerifierResult" in message:
                    kind = "VerifierOutputParseError"  # reward.json is not an object.
                yield part.get("step_name", ""), kind, message

    def faults(self, who: str, solved: Path | None) -> Iterator[Problem]:
        """Yield the errors that leave the trial without a reward that means anything.

        `solved` is the task's folder, if the trial played the task's own solution.
        """
        if self.is_broken:
            yield _BLANKED
        for step, kind, message in self.errors():
            at = f" in step {step}" if step else ""
            said = "\n".join([line for line in message.splitlines() if line.strip()][-6:])
            if kind in _NO_REWARD:
                cause = f"the verifier gave no reward to {who}{at}: {_NO_REWARD[kind]}"
                yield self.with_logs(Problem("no-reward", "", cause), step)
            elif solved and kind == "FileNotFoundError" and not _has_solution(solved, step):
                yield Problem("oracle-failed", "", f"the oracle has no solution{at}", detail=said)
            elif kind not in _AGENTS_OWN:
                cause, hint = f"the environment failed{at}: {kind}", _HINTS.get(kind, "")
                yield Problem("environment-failed", "", cause, help=hint, detail=said)

    def unfinished_scripts(self) -> Iterator[tuple[str, str]]:
        """Yield each step whose solve.sh failed, and how. Harbor grades it all the same."""
        for step, kind, _ in self.errors():
            if kind == "AgentTimeoutError":
                yield step, "timed out"
        # A step's name may be blanked in the result, but not on the disk.
        for step in ["", *sorted(folder.name for folder in self.folder.glob("steps/*"))]:
            if status := tail(self.folder / _in_step(step, "agent/exit-code.txt")).strip():
                yield step, f"ended with status {status:.10}"

    def with_logs(self, problem: Problem, step: str, agents: bool = False) -> Problem:
        """Add Harbor's errors and the end of the verifier's log, and the agent's if asked."""
        lines = problem.detail.splitlines()
        for _, kind, message in self.errors():
            # The paths in the message are gone once the trial's folder is moved to be kept.
            message = re.sub(rf"/\S*/{re.escape(self.folder.name)}/", "", message)
            lines += f"{kind}: {ending(message, 6)}".splitlines()
            if agents or kind not in _AGENTS_OWN:
                problem = problem._replace(help=_HINTS.get(kind, problem.help))
        for log in ["agent/oracle.txt"] * agents + ["verifier/test-stdout.txt"]:
            name = _in_step(step, log)
            if last := last_lines(tail(self.folder / name)):
                lines += [f"{name} ends:", *(f"  {line}" for line in last)]
        return problem._replace(detail="\n".join(lines))


def read_result(folder: Path, text: str) -> TrialResult:
    """Parse a trial's result.json. A file that is only half written raises ValueError."""
    try:
        data = json.loads(text)
    except ValueError:
        if _BLANK not in text or not text.rstrip().endswith("}"):
            raise
        return TrialResult(folder, {}, is_broken=True)
    if _BLANK in text and not {"verifier_result", "exception_info"} <= data.keys():
        return TrialResult(folder, {}, is_broken=True)
    return TrialResult(folder, data)


def cannot_start(error: str, folder: str) -> Problem:
    """Describe why Harbor could not create a trial for the task in `folder`."""
    error = re.sub(rf"/\S*/{re.escape(os.path.basename(folder))}/", "", " ".join(error.split()))
    hint = 'do as Harbor says, use another environment, or set Trials(exclude=..., on="release")'
    return Problem("environment-failed", "", f"Harbor cannot start the task: {error}", help=hint)


def no_result() -> Problem:
    message = "Harbor gave no result for the task: it skipped the folder, or stopped early"
    hint = "if Harbor was stopped, run again; or else read the job's log"
    return Problem("environment-failed", "", message, help=hint)


def _has_solution(task: Path, step: str) -> bool:
    """Harbor takes a step's own solution/ if there is one, and else the task's."""
    own = task / _in_step(step, "solution")
    return any((own if own.exists() else task / "solution").glob("solve.*"))


def _in_step(step: str, path: str) -> str:
    return step_prefix(step) + path if step else path


def _rewards(part: dict[str, Any]) -> dict[str, Any]:
    return lookup(part, "verifier_result", "rewards") or {}
