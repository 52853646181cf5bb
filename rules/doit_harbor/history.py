"""A dataset's earlier trials are in the state, and in the folder of `passes=`."""

from harbor_publisher.base.problems import Problem
from harbor_publisher.options import TrialOptions
from harbor_publisher.pipeline import Checked
from harbor_publisher.proof.proving import Proof
from harbor_publisher.proof.trials import trial_proof

from .build import Build


def open_trials(
    build: Build, checked: Checked, options: TrialOptions, forced: bool = False
) -> tuple[Proof, list[Problem]]:
    """Return the trials, and a warning for each damaged file. Only `use_trials` stores any."""
    run = build.run
    ledger = run.verdicts("trial").ledger
    warnings: list[Problem] = []
    if run.passes:
        verdicts, warnings = run.once("passes", run.passes.read)
        ledger.merge(verdicts)
    proof = trial_proof(checked, options, run.installed.version, ledger, forced, build.silence)
    return proof, warnings


def use_trials(build: Build, proof: Proof) -> None:
    whole = not proof.checked.source.is_part
    build.run.verdicts("trial").use(build.target("trial"), proof.keys(), whole)
