"""Trials in Harbor, with one job for each kind of attempt."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from ..base.codes import WAY_OUT
from ..base.problems import Problem, Refused, collecting
from ..base.silence import Silence
from ..harbor.job import Job
from ..harbor.loader import INSTALL_HINT, load_harbor
from ..harbor.results import TrialResult, cannot_start, no_result
from ..images.engine import Engine
from ..images.local_bases import LocalBases
from ..images.mix_ups import mixed_up_files
from ..model import keys
from ..model.example import with_examples
from ..model.schema import separate_verifiers, steps_of
from ..model.write import write_folder
from ..options import TrialOptions
from ..output.place import Output
from ..pipeline import Checked
from ..plan.answer import with_wrong_answer
from .cases import Case, cases_of, check_reward, choose, reward_in
from .host import Host, harbors_variables
from .inputs import HARBOR, ImageDigests, TrialInputs
from .job_folders import JobFolders
from .proving import Proof, Save
from .upgrade import adopt_old_passes, old_trial_keys
from .verdicts import Ledger

_JOBS = {"oracle": ("oracle",), "nop": ("nop",), "wrong": ("wrong", "example")}
"""Each start of Harbor costs seconds, so the examples are played with the wrong answers."""
_WHO = {"oracle": "the oracle", "nop": "doing nothing", "example": "the example"}
_NO_ARTIFACTS = (
    "the verifier has a container of its own, and the task has no `artifacts`, so it sees none of"
    ' the work: add artifacts = ["/app"] at the top of task.toml'
)


class Progress(Protocol):
    def show(self, doing: str, done: int, total: int, failed: int) -> None: ...
    def say(self, line: str) -> None: ...


def trial_proof(
    checked: Checked,
    options: TrialOptions,
    harbor: str | None,
    ledger: Ledger,
    forced: bool,
    silence: Silence,
    skipped: Mapping[str, str] = {},
) -> Proof:
    """Open the trials. `skipped` has the tasks that do not concern this run, each with a reason."""
    chosen, left_out = choose(checked.source, options, skipped)
    settings = options.environment, options.environment_args, options.reward, options.reward_key
    conditions = keys.trial_conditions(*settings, harbor)
    cases = {id: cases_of(checked, id, conditions, silence) for id in chosen}
    host = Host(checked, options.env, harbors_variables())
    inputs = TrialInputs(checked, options, host, harbor)
    proof = Proof(checked, cases, left_out, ledger, options, silence, host, forced, inputs)
    played = {verdict.task for known in ledger.by_key.values() for verdict in known}
    others = checked.summaries.keys() - cases.keys() - skipped.keys()
    # A failure follows its content to a new id. Other verdicts are not worth a key for each row.
    for id in sorted(others if ledger.has_failures() else others & played):
        proof.unchosen += cases_of(checked, id, conditions, silence)
    for version in ledger.values_of(HARBOR):
        _add_former_keys(proof, keys.trial_conditions(*settings, version))
    adopt_old_passes(proof, partial(old_trial_keys, conditions))
    return proof


def _add_former_keys(proof: Proof, conditions: str) -> None:
    for case in proof.every_case():
        summary = proof.checked.summaries[case.task]
        for view in (summary.views[case.role], summary.content(case.role)):
            if (key := keys.case(conditions, case.kind, view)) in proof.ledger.by_key:
                proof.earlier.former_keys.setdefault(case, []).append(key)


def look_up_images(proof: Proof, engines: dict[str, ImageDigests], of_all: bool) -> list[str]:
    """Let the proof know what its tasks' image tags name now. Return those that stay unknown.

    The registry is slow, so without `of_all` it is asked only about tasks with something to play.
    """
    assert proof.inputs
    unknown = proof.inputs.look_up_images(proof.cases, engines, ask_registry=of_all)
    # An answer can make more tasks due, which may have further tags.
    asked: set[str] = set()
    while (unknown or of_all) and (due := proof.due_by_task().keys() - asked):
        proof.inputs.look_up_images(due, engines, ask_registry=True, with_ids=True)
        asked |= due
    return unknown


def missing_runner(proof: Proof, harbor: str | None) -> Iterator[Problem]:
    """Say if trials are due, and this machine lacks Harbor or their engine."""
    assert proof.inputs
    source, engine, digests = (
        proof.checked.source.folder,
        proof.inputs.engine(),
        proof.inputs.digests,
    )
    if not proof.due():
        return
    if not harbor:
        yield _no_harbor(source)
    elif engine and digests and not digests.answers:
        message = f"`{engine} info` fails, so no trial can be played"
        yield Problem("trials-unavailable", source, message, help=f"start {engine}; {WAY_OUT}")


def _no_harbor(source: str) -> Problem:
    message = "trials need Harbor, which is not installed"
    return Problem("trials-unavailable", source, message, help=f"{INSTALL_HINT}; {WAY_OUT}")


class Trials:
    """The player of a proof's cases that are due."""

    def __init__(self, proof: Proof, options: TrialOptions, save: Save, progress: Progress) -> None:
        self._proof, self._options, self._save, self._progress = proof, options, save, progress
        self._checked = checked = proof.checked
        self._folders = JobFolders(
            Output(checked.reader.options.output).jobs(checked.source.folder)
        )
        self._failures: dict[str, set[str]] = {}
        """The codes of this run's errors, by task."""
        self._bases: LocalBases | None = None
        """The local bases of the job that is playing."""

    def play(self) -> None:
        self._proof.record_inputs()
        if due := self._proof.due():
            if not load_harbor():
                raise Refused(_no_harbor(self._checked.source.folder))
            with self._holding_bases(due):
                pass  # A base that does not build stops the run before any trial is paid for.
            home = self._folders.begin()
            for job, kinds in _JOBS.items():
                cases = [case for case in due if case.kind in kinds and self._is_playable(case)]
                folders = {
                    self._folder(case, f"{home}/{job}-copies/{at}"): case
                    for at, case in enumerate(cases)
                }
                left = Counter({folder: due[case] for folder, case in folders.items()})
                with self._holding_bases(cases):  # Podman drops a `localhost/` image after a trial.
                    self._play(f"{home}/{job}", "nop" if job == "nop" else "oracle", folders, left)
            self._folders.end()

    def forget_failures(self, exists: Callable[[str], bool]) -> None:
        """Remove the kept failure of each task that has passed, or is gone."""
        unproven = {case.task for case in self._proof.due()} | self._failures.keys()
        passed = self._proof.cases.keys() - unproven
        self._folders.keep_failures(lambda id: exists(id) and id not in passed)

    @contextmanager
    def _holding_bases(self, cases: Iterable[Case]) -> Iterator[None]:
        """Build the local bases that these cases use, and keep other runs from replacing them."""
        reader, environment = self._checked.reader, self._options.environment
        uses = {case.task: self._checked.summaries[case.task].images for case in cases}
        local = {id: use.local for id, use in uses.items() if use and use.local}
        if not local or not (images := reader.options.images):
            self._bases = None
            yield
            return
        assert self._proof.inputs
        if not (program := self._proof.inputs.engine()):
            tasks = self._checked.source.tasks
            problems = []
            for id, names in local.items():
                message = (
                    f"{environment} cannot see {names[0]}, a base that is only on this machine"
                )
                problems.append(tasks[id].own(Problem("local-base", "", message)))
            raise Refused(*problems)
        engine = Engine(program, images.platform, reader.options.dodo)
        needed = {name for names in local.values() for name in names}
        self._bases = LocalBases(engine, reader, images, needed, self._proof.inputs.images)
        with self._bases.hold(self._progress.say):
            yield

    def _is_playable(self, case: Case) -> bool:
        """A task that gave no reward at all would only fail in the same way again.

        If a wrong secret has failed the oracle, the low rewards of other attempts prove nothing.
        """
        assert self._proof.inputs
        failures = self._failures.get(case.task, set())
        if "oracle-failed" in failures and self._proof.inputs.has_secret(case):
            return False
        return not failures & {"no-reward", "environment-failed"}

    @cached_property
    def _may_be_mixed_up(self) -> set[str]:
        """Only an mtime keeps Docker from building these tasks with the files of another."""
        assert self._proof.inputs
        source, summaries = self._checked.source, self._checked.summaries
        if self._proof.inputs.engine() != "docker":
            return set()
        if source.is_part or source.unselected:  # The other task may be one that was left out.
            return {id for id, summary in summaries.items() if summary.build_inputs}
        return {problem.task for problem in mixed_up_files(summaries, dockerfiles=True)}

    def _folder(self, case: Case, scratch: str) -> str:
        """The oracle plays a wrong answer or an example, as the solution of a copy of the task."""
        if case.kind in ("oracle", "nop"):
            if case.task not in self._may_be_mixed_up:
                return self._checked.folder(case.task)
            # A copy has an mtime of its own, which the output lacks if git or `cp` has made it.
            copy = f"{scratch}/{case.task}"
            write_folder(self._checked.plan(case.task).entries, copy)
            return copy
        plan, folder = self._checked.plan(case.task), f"{scratch}-{case.task:.50}"
        if case.kind == "example":
            write_folder(with_examples(plan), folder)
        else:
            write_folder(with_wrong_answer(plan, case.answer), folder)
        return folder

    def _play(self, at: str, agent: str, cases: dict[str, Case], left: Counter[str]) -> None:
        """Run one job, which plays each folder as often as `left` says.

        A trial that cannot be created cancels the job, and then another plays the rest.
        """
        if not (total := left.total()):
            return
        job = Job(at, agent, list(left.elements()), self._checked.reader.options.base)
        doing = f"playing {' and '.join(sorted({case.kind for case in cases.values()}))}"

        def collect(has_ended: bool = False) -> None:
            for folder, trial in job.new_results(has_ended, bool(self._options.retries)):
                left[folder] -= 1
                case = cases[folder]
                self._take(
                    case, self._problem_of(case, trial), trial.folder, self._reward(case, trial)
                )
            self._progress.show(doing, total - left.total(), total, len(self._failures))

        try:
            ended_well = job.run(self._options, collect)
        finally:
            collect(has_ended=True)
        errors = job.start_errors(self._options, collect) if left.total() and not ended_well else {}
        unplayed = [folder for folder, times in left.items() if times > 0]
        if unstartable := errors.keys() & unplayed:
            for folder in sorted(unstartable):
                del left[folder]
                self._take(cases[folder], cannot_start(errors[folder], folder), None)
            self._play(f"{at}-again", agent, cases, left)
            return
        job.require_started(self._checked.source.folder)
        for folder in unplayed:
            self._take(cases[folder], no_result(), job.log)

    def _take(
        self,
        case: Case,
        problem: Problem | None,
        evidence: Path | None,
        reward: float | None = None,
    ) -> None:
        if self._bases:
            self._bases.require_unmoved()
        if problem and evidence:
            kept = self._folders.keep(case.task, evidence, self._proof.host.secrets(case.task))
            problem = problem._replace(job_folder=kept)
        if problem := self._proof.take(case, problem, reward, self._save):
            self._failures.setdefault(case.task, set()).add(problem.code)
            self._progress.say(f"{case.task} failed: {problem.message}")

    def _reward(self, case: Case, trial: TrialResult) -> float | None:
        """An example earns nothing unless each step is graded, as Harbor averages only those."""
        if (
            case.kind == "example"
            and trial.graded_steps() < self._checked.summaries[case.task].steps
        ):
            return None
        return reward_in(trial.rewards(), self._options.reward_key)

    def _problem_of(self, case: Case, trial: TrialResult) -> Problem | None:
        who = _WHO.get(case.role, case.role)
        faults = _faults(case, who, trial, self._checked)
        if case.kind == "example":  # A grader may crash on it. Its reward is looked at later.
            return next((fault for fault in faults if fault.code != "no-reward"), None)
        if fault := next(faults, None):
            return fault
        if not (problem := check_reward(case, who, trial.rewards(), self._options)):
            return _script_failure(who, trial) if case.kind == "wrong" else None
        if problem.code != "oracle-failed":
            return trial.with_logs(problem, trial.last_step())
        key, passing = self._options.reward_key, self._options.reward
        scores = {step: reward_in(rewards, key) or 0 for step, rewards in trial.steps().items()}
        step = next((step for step, score in scores.items() if score < passing), "")
        problem = problem._replace(help=self._oracle_help(case) or problem.help)
        return trial.with_logs(problem, step, agents=True)

    def _oracle_help(self, case: Case) -> str:
        with collecting([]):
            config = self._checked.plan(case.task).config
            has_artifacts = any(table.get("artifacts") for table in (config, *steps_of(config)))
            if any(separate_verifiers(config)) and not has_artifacts:
                return _NO_ARTIFACTS
        return ""


def _faults(case: Case, who: str, trial: TrialResult, checked: Checked) -> Iterator[Problem]:
    """Yield the problems that keep the trial's reward from meaning anything."""
    yield from trial.faults(who, Path(checked.folder(case.task)) if case.role == "oracle" else None)
    steps = checked.summaries[case.task].steps
    graded = trial.graded_steps()
    if case.role == "oracle" and graded < steps:  # Harbor averages only the graded steps.
        step = trial.last_step()
        message = f"the oracle was graded in {graded} of {steps} steps: it stopped in {step}"
        yield trial.with_logs(Problem("oracle-failed", "", message), step, agents=True)


def _script_failure(who: str, trial: TrialResult) -> Problem | None:
    """Refuse a wrong answer whose script did not run to its end."""
    for step, how in trial.unfinished_scripts():
        message = f"the script of {who} {how}, so its low reward proves nothing"
        return trial.with_logs(Problem("wrong-unplayed", "", message), step, agents=True)
    return None
