"""The settings of dodo.py and the command line become the publisher's options here."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from harbor_publisher.images.references import full
from harbor_publisher.options import BaseImage, ImageOptions, Options, SharedLayer, TrialOptions
from harbor_publisher.pipeline import Output

from .declare import Base, Dataset, Images, Shared, Trials
from .variables import Variables

_OF_THE_RULES = ("name", "strict", "silence", "after", "trials")
"""Settings that change no task. Every other must be a field of `Options`."""


def options_of(
    dataset: Dataset, every: Sequence[Dataset], variables: Variables, dodo: str
) -> Options:
    def at(path: str | os.PathLike[str]) -> str:
        return os.path.join(os.path.dirname(dodo), path)

    def layer(shared: Shared) -> SharedLayer:
        # The last part stays as it is, so that a link there is seen, and refused.
        parent, name = os.path.split(os.path.abspath(at(shared.path)))
        path = os.path.join(os.path.realpath(parent), name)
        into = (shared.into or "").removesuffix("/")
        return SharedLayer(path, into, None if shared.select is None else tuple(shared.select))

    def lock(one: Dataset) -> str:
        return os.path.realpath(at(one.lock)) if one.lock else ""

    def base(one: Base) -> BaseImage:
        dockerfile = os.path.abspath(at(one.dockerfile))
        context = os.path.dirname(dockerfile) if one.context is None else at(one.context)
        return BaseImage(full(one.name), dockerfile, os.path.realpath(context))

    def own_paths(one: Dataset) -> Iterator[str]:
        yield from (os.path.realpath(at(path)) for path in (dodo, ".doit.db.harbor"))
        for path in (one.output, variables.output or one.output):
            output = Output(os.path.realpath(at(path)))
            yield from (f"{output.path}/", f"{output.work}/")
        locks = [one.lock, one.images and one.images.repository and one.images.lock]
        yield from (os.path.realpath(at(path)) for path in locks if path)

    def images(declared: Images) -> ImageOptions:
        settings = dict(vars(declared))
        settings.update(
            repository=declared.repository or "",
            bases=tuple(map(base, declared.bases)),
            lock=os.path.realpath(at(declared.lock)),
            own_paths=tuple(sorted({path for one in every for path in own_paths(one)})),
        )
        return ImageOptions(**settings)

    other_locks = sorted({*map(lock, every)} - {"", lock(dataset)})
    settings = {name: value for name, value in vars(dataset).items() if name not in _OF_THE_RULES}
    settings.update(
        dodo=dodo,
        source=at(variables.source or dataset.source),
        output=os.path.realpath(at(variables.output or dataset.output)),
        shared=tuple(map(layer, dataset.shared)),
        all_layers=tuple(layer(shared).path for one in every for shared in one.shared),
        manifest=os.path.abspath(at(dataset.manifest)) if dataset.manifest else "",
        lock=lock(dataset),
        other_locks=tuple(other_locks) if dataset.lock else (),
        org=dataset.org or "",
        verifier_image=dataset.verifier_image or "",
        images=dataset.images and images(dataset.images),
    )
    return Options(**settings)


def trial_options(trials: Trials | None, variables: Variables) -> TrialOptions:
    settings: dict[str, Any] = dict(vars(trials or Trials()))
    del settings["on"]
    if variables.environment not in (None, settings["environment"]):
        # The arguments were for the declared environment, and another would refuse them.
        settings.update(environment=variables.environment, environment_args={})
    settings.update(
        environment_args=dict(settings["environment_args"]),
        reward=float(settings["reward"]),
        repeat=variables.repeat or settings["repeat"],
    )
    return TrialOptions(**settings)
