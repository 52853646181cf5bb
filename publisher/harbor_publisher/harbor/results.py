"""What a trial's result.json says of its task."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..base.names import to_file_name
from ..base.problems import Problem
from ..base.reading import lookup
from ..options import TrialOptions, reward_in

_NO_REWARD = {
    "RewardFileNotFoundError": "it wrote no reward file",
    "RewardFileEmptyError": "its reward file is empty",
    "VerifierOutputParseError": "its reward file cannot be read",
    "VerifierTimeoutError": "it timed out",
}
# Harbor goes on to the verifier after these, so the reward decides.
_AGENTS_OWN = ("AgentTimeoutError", "NonZeroAgentExitCodeError")
_VERIFIER_LOG, _ORACLE_LOG = "verifier/test-stdout.txt", "agent/oracle.txt"


class TrialResult(NamedTuple):
    folder: Path
    data: dict[str, Any]

    @property
    def task_id(self) -> str:
        return to_file_name(os.path.basename(self.data["config"]["task"]["path"]))

    @property
    def cancelled(self) -> bool:
        return any(kind == "CancelledError" for _, kind, _ in self.errors())

    def steps(self) -> list[dict[str, Any]]:
        return self.data.get("step_results") or []

    def errors(self) -> Iterator[tuple[str, str, str]]:
        """The step, type and message of each. A step's error is not repeated on the trial."""
        for part in (*self.steps(), self.data):
            if error := part.get("exception_info"):
                yield part.get("step_name", ""), error["exception_type"], error["exception_message"]


def judge(trial: TrialResult, agent: str, steps: int, options: TrialOptions) -> Problem | None:
    """What is wrong, unless the oracle reached the passing reward, or another stayed below it."""
    passing, key = options.reward, options.reward_key
    for step, kind, message in trial.errors():
        if kind in _AGENTS_OWN:
            continue
        at = f" in step {step}" if step else ""
        if kind in _NO_REWARD:
            cause = f"the verifier gave no reward to {agent}{at}: {_NO_REWARD[kind]}"
            return _problem("no-reward", cause, trial, step, [_VERIFIER_LOG])
        said = [line for line in message.splitlines() if line.strip()][-6:]
        if agent == "oracle" and kind == "FileNotFoundError" and "olution" in message:
            return _problem(
                "oracle-failed", f"the oracle has no solution{at}", trial, step, [], said
            )
        cause = f"the environment failed{at}: {kind}"
        return _problem("environment-failed", cause, trial, step, [], said)

    graded = [step for step in trial.steps() if _rewards(step)]
    if agent == "oracle" and len(graded) < steps:  # Harbor averages only the graded steps.
        step = trial.steps()[-1]["step_name"] if trial.steps() else ""
        cause = f"the oracle was graded in {len(graded)} of {steps} steps: it stopped in {step}"
        said = [f"{kind}: {message}" for _, kind, message in trial.errors()]
        return _problem("oracle-failed", cause, trial, step, [_ORACLE_LOG, _VERIFIER_LOG], said)

    rewards = _rewards(trial.data)
    if (reward := reward_in(rewards, key)) is None:
        cause = f"the verifier gave no reward named {key or 'reward'!r} to {agent}"
        problem = _problem("no-reward", cause, trial, "", [_VERIFIER_LOG], [f"rewards: {rewards}"])
        return problem._replace(help="name the key with Trials(reward_key=...)" if rewards else "")
    if agent == "oracle" and reward < passing:
        low = (s for s in trial.steps() if (reward_in(_rewards(s), key) or 0) < passing)
        step = next(low, {}).get("step_name", "")
        cause = f"the oracle scored {reward:g}, below {passing:g}"
        return _problem("oracle-failed", cause, trial, step, [_ORACLE_LOG, _VERIFIER_LOG])
    if agent != "oracle" and reward >= passing:
        step = trial.steps()[-1]["step_name"] if trial.steps() else ""
        code, what = ("nop-passed", "doing nothing") if agent == "nop" else ("wrong-passed", agent)
        return _problem(
            code, f"{what} scored {reward:g}, which passes", trial, step, [_VERIFIER_LOG]
        )
    return None


def uncreated(error: str, folder: str) -> Problem:
    """For the task in `folder`, whose trial Harbor could not create."""
    error = re.sub(rf"/\S*/{re.escape(os.path.basename(folder))}/", "", " ".join(error.split()))
    cure = "mend the task, choose another environment, or name the task in Trials(exclude=...)"
    return Problem("environment-failed", "", f"Harbor cannot start the task: {error}", help=cure)


def missing(job: Path) -> Problem:
    message = "Harbor gave no result for the task: it skipped the folder, or stopped early"
    cure = "give the task an environment/ folder; if it has one, read the job's log"
    return Problem("environment-failed", "", message, help=cure, detail=f"job folder: {job}")


def tail(log: Path, lines: int) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 16_384))
        text = file.read().decode(errors="replace")
        return [line[:300] for line in text.splitlines() if line.strip()][-lines:]
    return []


def _rewards(part: dict[str, Any]) -> dict[str, Any]:
    return lookup(part, "verifier_result", "rewards") or {}


def _problem(
    code: str,
    message: str,
    trial: TrialResult,
    step: str,
    logs: list[str],
    said: list[str] | None = None,
) -> Problem:
    lines = list(said or ())
    for log in logs:
        name = f"steps/{step}/{log}" if step else log
        last = tail(trial.folder / name, 30)
        starts = [at for at, line in enumerate(last) if line.startswith("Traceback")]
        if last := last[starts[-1] :] if starts else last[-5:]:
            lines += [f"{name} ends:", *(f"  {line}" for line in last)]
    return Problem(code, "", message, detail="\n".join([*lines, f"job folder: {trial.folder}"]))
