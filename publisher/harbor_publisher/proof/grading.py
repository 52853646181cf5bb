"""`doit grade` runs cases on this machine, with a task's Python verifier and no container."""

import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..base.names import inside
from ..base.problems import Problem, Refused, collecting, raise_any, refused
from ..base.processes import cores, last_lines
from ..base.reading import MAX_RENDERED, lookup
from ..base.silence import Silence
from ..images.context import ignore_file
from ..model import keys
from ..model.entries import Entries, is_file
from ..model.example import examples_of
from ..model.places import at_its_cause
from ..model.plan import Plan
from ..model.schema import is_separate, verifiers_environment
from ..model.variables import variables_of
from ..options import TrialOptions
from ..pipeline import Checked, owned_by
from ..plan.packaging import harbor_ignored
from .cases import Case, cases_of, check_reward, reward_in
from .host import Host, blanked
from .needs import need_of
from .pool import Pool, Reply, Request, pool
from .proving import Proof, Result, Save, Skip
from .upgrade import adopt_old_passes, old_grade_key
from .verdicts import Ledger

T = TypeVar("T")
Show = Callable[[str, int, int, int], None]

_MISSING_PACKAGE = re.compile(r"^ModuleNotFoundError: No module named '(?!nemo_gym)(\w+)'", re.M)
_WHO = {"oracle": "answer.md", "nop": "the empty workspace"}
_HARBORS_TIMEOUT = 600


def grade_proof(
    checked: Checked,
    options: TrialOptions,
    ledger: Ledger,
    forced: bool,
    silence: Silence,
) -> Proof:
    host = Host(checked, options.env, os.environ)
    cases = {}
    for id, summary in checked.summaries.items():
        if summary.shim:
            values = [os.environ.get(variable.name) for variable in host.variables(id)]
            conditions = keys.grade_conditions(
                sys.version, options.reward, options.reward_key, values
            )
            cases[id] = cases_of(checked, id, conditions, silence)
            if "oracle" not in summary.views:  # It is skipped, and so says what the task lacks.
                key = keys.case(conditions, "oracle", summary.views["nop"])
                cases[id].insert(0, Case(id, "oracle", key))
    left_out = dict.fromkeys(checked.summaries.keys() - cases.keys(), "no Python verifier")
    once = options._replace(repeat=1)
    proof = Proof(checked, cases, left_out, ledger, once, silence, host, forced)

    def old_keys(case: Case, plan: Plan) -> Iterator[str]:
        """Give the key of 0.2, if the task is graded today just as it was then."""
        request = _request(plan, "")
        is_plain = not (request.hidden or request.cold or request.env or is_separate(plan.config))
        if is_plain and not _cannot_grade(case, plan):
            yield old_grade_key(options, plan)

    adopt_old_passes(proof, old_keys)
    return proof


def grade(proof: Proof, options: TrialOptions, save: Save, show: Show) -> None:
    """Run the cases that are due."""
    due = proof.due_by_task()

    def grade_task(servers: Pool, id: str, plan: Plan) -> list[tuple[Case, Result, float | None]]:
        results: list[tuple[Case, Result, float | None]] = []
        empty = _request(plan, proof.checked.folder(id))
        for case in due[id]:
            if skip := _cannot_grade(case, plan):
                results.append((case, skip, None))
                continue
            reply = servers.run(_with_answer(empty, case, plan))
            result = _result(case, plan, reply, options)
            results.append((case, result, reward_in(reply.rewards, options.reward_key)))
            if isinstance(result, Problem) and result.code == "no-reward":
                break  # The others would only fail in the same way.
        return results

    failed = 0
    for done, (_, results) in enumerate(_each(proof.checked, list(due), grade_task)):
        problems = [proof.take(case, result, reward, save) for case, result, reward in results]
        failed += any(problems)
        show("grading", done + 1, len(due), failed)


def rewards_for(
    checked: Checked, options: TrialOptions, workspace: str
) -> dict[str, dict[str, Any]]:
    """Return the rewards that each task's verifier gives to a copy of `workspace`."""
    host = Host(checked, options.env, os.environ)
    raise_any([leak for id in checked.summaries for leak in host.leaks(id)])

    def rewards(servers: Pool, id: str, plan: Plan) -> dict[str, Any]:
        if not plan.verifier:
            hint = "`doit trial` plays a task that has a test.sh of its own"
            raise refused("no-reward", "", "the task has no Python verifier", help=hint)
        reply = servers.run(_request(plan, checked.folder(id))._replace(workspace=workspace))
        if not reply.rewards:
            problem = Problem("no-reward", "", "the verifier gave no reward to the workspace")
            problem = _with_log(problem, reply._replace(log=blanked(reply.log, host.secrets(id))))
            base = checked.reader.options.base
            raise Refused(at_its_cause(problem, plan, "/tests", base))
        return reply.rewards

    return dict(sorted(_each(checked, list(checked.summaries), rewards)))


def _each(
    checked: Checked, ids: list[str], work: Callable[[Pool, str, Plan], T]
) -> Iterator[tuple[str, T]]:
    """Do `work` for each task, on all cores. What it refuses is raised at the end."""
    if not ids:
        return
    from concurrent.futures import ThreadPoolExecutor, as_completed

    def one(id: str) -> tuple[str, T]:
        with owned_by(checked.source.tasks[id]):
            return id, work(servers, id, checked.plan(id))

    problems: list[Problem] = []
    threads = ThreadPoolExecutor(size := min(cores(), len(ids)))
    try:
        with pool(size) as servers:
            for future in as_completed([threads.submit(one, id) for id in ids]):
                with collecting(problems):
                    yield future.result()
    finally:
        threads.shutdown(cancel_futures=True)
    raise_any(problems)


def _cannot_grade(case: Case, plan: Plan) -> Skip | None:
    """Skip a case for which a trial would run something that is not run here."""
    for variable in variables_of(plan):
        if variable.is_required and variable.name not in os.environ:
            return Skip(f"needs the variable {variable.name}")
    if case.role == "oracle" and not is_file(plan.entries, "solution/answer.md"):
        return Skip("no answer.md")
    if case.role == "oracle" and "solution/solve.sh" not in plan.generated:
        return Skip("its solution is a solve.sh")
    if case.kind == "wrong" and "solution/solve.sh" in _solution(case, plan):
        return Skip("a wrong answer is a solve.sh")
    if case.role == "example" and not _example_files(plan):
        return Skip("its example is written outside the workspace")
    if is_separate(plan.config) and case.role != "nop":
        if "tests/Dockerfile" not in plan.generated:
            return Skip("its verifier has a Dockerfile of its own")
        if _arrives(plan, "answer.md") is None:
            return Skip("its artifacts need a container")
    if (need := need_of(plan)) and not (need.only_the_workspace and case.role == "nop"):
        return Skip(need.reason)
    return None


def _with_answer(request: Request, case: Case, plan: Plan) -> Request:
    """Add the files that the verifier would find after the case was played."""
    if case.role == "nop":
        return request
    if case.role == "example":
        answer, files = examples_of(plan)[0].text.encode(), _example_files(plan)
    else:
        answer = _solution(case, plan)["solution/answer.md"].read(MAX_RENDERED)
        files = ["answer.md"]
    arriving = (file for file in files if not is_separate(plan.config) or _arrives(plan, file))
    return request._replace(answer=answer, answer_files=tuple(arriving))


def _example_files(plan: Plan) -> list[str]:
    """List the example's files that lie in the workspace, by their paths in it."""
    # Where only the image knows its working directory, it is /app by Harbor's convention.
    workspace = plan.workspace if plan.workspace.startswith("/") else "/app"
    paths = (posixpath.join(workspace, file) for file in examples_of(plan)[0].files)
    inner = (posixpath.relpath(path, workspace) for path in paths)
    return [path for path in inner if not path.startswith("../")]


def _result(case: Case, plan: Plan, reply: Reply, options: TrialOptions) -> Result:
    is_lost = is_separate(plan.config) and not _arrives(plan, "answer.md")
    problem = check_reward(case, _WHO.get(case.role, case.role), reply.rewards, options)
    if problem is None or problem.code.endswith("-passed"):
        return None if case.role == "example" else problem
    left_behind = any(found.code == "missing-module" for found in plan.problems)
    if (missing := _MISSING_PACKAGE.search(reply.log)) and not reply.rewards and not left_behind:
        return Skip(f"needs the package {missing[1]}", lasts=False)
    if case.role == "example":
        return None  # A verifier may crash on it.
    if is_lost and problem.code == "oracle-failed":
        hint = f'no entry of `artifacts` brings answer.md to the verifier: add "{plan.workspace}"'
        return _with_log(problem._replace(help=hint), reply)
    if "FileNotFoundError" in reply.log and (need := need_of(plan)):
        return Skip(need.reason)
    return _with_log(problem, reply)


def _solution(case: Case, plan: Plan) -> Entries:
    return plan.wrong[case.answer] if case.kind == "wrong" else plan.entries


def _request(plan: Plan, folder: str) -> Request:
    """Describe a run on an empty workspace, with the files and variables of a trial."""
    tests = [path.removeprefix("tests/") for path in plan.entries if path.startswith("tests/")]
    hidden = [path.removeprefix("tests/") for path in harbor_ignored(plan.entries)]
    if is_separate(plan.config):
        _, rules = ignore_file(plan.entries, "tests")
        hidden = [path for path in tests if is_file(plan.entries, f"tests/{path}")]
        hidden = list(filter(rules.may_exclude, hidden))
    timeout = lookup(plan.config, "verifier", "timeout_sec")
    return Request(
        tests=f"{folder}/tests",
        hidden=[path for path in hidden if path in tests],
        verifier="verifier.py" if "tests/verifier.py" in plan.entries else ".ng/verifier.py",
        timeout=timeout if isinstance(timeout, int | float) else _HARBORS_TIMEOUT,
        env=verifiers_environment(plan.config, os.environ),
        cold=any(path.removesuffix(".py") in sys.stdlib_module_names for path in tests),
    )


def _arrives(plan: Plan, file: str) -> bool | None:
    """Tell whether a separate verifier gets this file of the workspace, if that is known."""
    arrives: bool | None = False
    artifacts = plan.config.get("artifacts")
    for artifact in artifacts if isinstance(artifacts, list) else ():
        table = artifact if isinstance(artifact, dict) else {"source": artifact}
        source = posixpath.normpath(str(table.get("source")))
        if not source.startswith("/") or table.get("exclude") or table.get("service"):
            arrives = None
        elif inside(posixpath.normpath(f"{plan.workspace}/{file}"), source):
            return True
    return arrives


def _with_log(problem: Problem, reply: Reply) -> Problem:
    message = f"{problem.message}: {reply.fault}" if reply.fault else problem.message
    lines = [*problem.detail.splitlines(), *last_lines(reply.log)]
    return problem._replace(message=message, detail="\n".join(lines))
