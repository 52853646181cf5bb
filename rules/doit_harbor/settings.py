"""From what dodo.py and the command line say to the options that the publisher takes."""

import os
from collections.abc import Sequence

from harbor_publisher.base.names import to_file_name
from harbor_publisher.options import Options, SharedLayer, TrialOptions

from .declare import Dataset, Shared, Trials
from .variables import Variables


def options_of(
    dataset: Dataset, every: Sequence[Dataset], variables: Variables, dodo: str
) -> Options:
    def at(path: str | os.PathLike[str]) -> str:
        return os.path.join(os.path.dirname(dodo), path)

    def layer(shared: Shared) -> SharedLayer:
        # The last part stays as it is, so that a link there is seen, and refused.
        parent, name = os.path.split(os.path.abspath(at(shared.path)))
        path = os.path.join(os.path.realpath(parent), name)
        into = to_file_name(shared.into or "").removesuffix("/")
        return SharedLayer(path, into, _patterns(shared.select))

    return Options(
        source=at(variables.source or dataset.source),
        output=os.path.realpath(at(variables.output or dataset.output)),
        dodo=dodo,
        exclude=tuple(dataset.exclude),
        extra_files=tuple(dataset.extra_files),
        sync_digests=dataset.sync_digests,
        shared=tuple(map(layer, dataset.shared)),
        all_layers=tuple(layer(shared).path for one in every for shared in one.shared),
        select=_patterns(dataset.select),
        manifest=os.path.abspath(at(dataset.manifest)) if dataset.manifest else "",
        lock=os.path.realpath(at(dataset.lock)) if dataset.lock else "",
        verifier_image=dataset.verifier_image or "",
        lint=dataset.lint,
        checks=tuple(dataset.checks),
    )


def trial_options(trials: Trials | None) -> TrialOptions:
    given = TrialOptions(**vars(trials or Trials()))
    return given._replace(environment_args=dict(given.environment_args), reward=float(given.reward))


def _patterns(select: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if select is None else tuple(select)
