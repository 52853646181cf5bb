"""A dataset's earlier trials, which are in the state and in the folder of `passes=`."""

from harbor_publisher.base.diagnostics import some
from harbor_publisher.base.problems import Problem
from harbor_publisher.options import TrialOptions
from harbor_publisher.pipeline import Checked
from harbor_publisher.proof.proving import Proof
from harbor_publisher.proof.trials import look_up_images, trial_proof

from ..build import Build, once
from .check import check_dataset
from .revision import not_to_play


@once
def open_proof(build: Build) -> Proof:
    """Open the trials that this run plays, and find out which images their tags name."""
    run = build.run
    proof, warnings = open_trials(build, check_dataset(build).tasks, build.trials, run.forced)
    build.warn_or_fail(warnings)
    # Shards and passes serve a release, so they must agree with it on what is left to play.
    of_all = build.is_asked("release") or bool(run.passes or run.variables.shard)
    unknown = look_up_images(proof, run.once("image digests", dict), of_all)
    if unknown and of_all:
        build.outcome.notes.append(f"cannot tell which image these tags name now: {some(unknown)}")
    return proof


@once
def declared_proof(build: Build) -> Proof:
    """Open the trials of the declared environment, whatever `environment=` and `doit -a` say."""
    if build.will_play and build.declared_trials == build.trials and not build.run.forced:
        return open_proof(build)
    proof, warnings = open_trials(build, check_dataset(build).tasks, build.declared_trials)
    build.warn_or_fail(warnings)
    return proof


@once
def require_no_known_failure(build: Build) -> None:
    """Keep what earlier trials found from being published, even if this run plays nothing."""
    if build.run.passes or build.run.verdicts("trial").ledger.by_key:
        proof = declared_proof(build)
        use_trials(build, proof)
        build.warn_or_fail([*proof.findings(), *proof.known_failures()])


def open_trials(
    build: Build, checked: Checked, options: TrialOptions, forced: bool = False
) -> tuple[Proof, list[Problem]]:
    """Return the trials, and a warning for each damaged file. Only `use_trials` stores any."""
    run = build.run
    skipped = not_to_play(build, checked)
    ledger = run.verdicts("trial").ledger
    warnings: list[Problem] = []
    if run.passes:
        verdicts, warnings = run.once("passes", run.passes.read)
        ledger.merge(verdicts)
    harbor = run.installed.version
    return trial_proof(checked, options, harbor, ledger, forced, build.silence, skipped), warnings


def use_trials(build: Build, proof: Proof) -> None:
    whole = not (proof.checked.source.is_part or build.run.variables.against)
    build.run.verdicts("trial").use(build.target("trial"), proof.keys(), whole)
