"""Which tasks a branch affects: those whose trials would differ from the merge base's."""

import os
from collections.abc import Mapping

from ..base.silence import Silence
from ..model import keys
from ..options import TrialOptions
from ..pipeline import Checked
from .cases import cases_of, choose
from .host import Host
from .inputs import class_digest

NOT_CHANGED = "not changed"


def trial_digests(checked: Checked, options: TrialOptions, silence: Silence) -> dict[str, str]:
    """Hash all that the repository decides about each task's trials. An excluded task has none."""
    settings = options.environment, options.environment_args, options.reward, options.reward_key
    conditions = keys.trial_conditions(*settings, None)
    conditions += class_digest(options, checked.reader.options.base)
    _, left_out = choose(checked.source._replace(is_part=True), options)
    host = Host(checked, options.env, {})

    def digest(id: str) -> str:
        allowed = sorted(one.name for one in host.variables(id) if one.name in options.env)
        cases = cases_of(checked, id, conditions, silence)
        return keys.key_of([*(case.key for case in cases), *allowed])

    return {id: digest(id) for id in checked.summaries if id not in left_out}


def unaffected(
    checked: Checked,
    options: TrialOptions,
    before: Mapping[str, str],
    now: Mapping[str, str],
    shard: tuple[int, int] | None,
) -> dict[str, str]:
    """Say why each task that this run need not play is left out, given two `trial_digests`.

    The sample and the shards are taken from the changed tasks, so that no change falls between.
    """
    same = {id: NOT_CHANGED for id, digest in now.items() if before.get(id) == digest}
    chosen, left_out = choose(checked.source, options, same)
    number, shards = shard or (1, 1)
    ours = sorted(chosen, key=os.fsencode)[number - 1 :: shards]
    return left_out | dict.fromkeys(set(chosen).difference(ours), "in another shard")
