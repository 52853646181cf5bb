"""NeMo Gym's Python interface. It does one whole publish, and keeps no state."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import pipeline
from .base.diagnostics import causes, count, is_error, printable, render
from .base.names import inside, require_utf8_locale
from .base.problems import Problem, PublishError, Refused, collecting, refused
from .base.silence import Setting, Silence
from .harbor.loader import INSTALL_HINT, load_harbor
from .model.layout import MANIFEST
from .options import Options
from .plan.manifest import Manifest

AnyPath = str | os.PathLike[str]

# A file lock does not keep threads apart.
_one_at_a_time = threading.RLock()


@dataclass
class PublishReport:
    """What `publish_harbor` did. Unless it is `ok`, the output is as it was."""

    output: Path
    tasks: list[str] = field(default_factory=list)
    wrapped_verifiers: list[str] = field(default_factory=list)
    wrapped_answers: list[str] = field(default_factory=list)
    harbor_check: dict[str, str] | None = None
    """Harbor's refusals, by task id or "dataset.toml". It is None without Harbor."""
    harbor_note: str = ""
    dataset_toml_note: str | None = None
    warnings: list[str] = field(default_factory=list)
    """Each cause has one text."""

    @property
    def ok(self) -> bool:
        return not self.harbor_check

    def text(self) -> str:
        if self.harbor_check:
            lines = [f"Harbor {self.harbor_note} refused these, so nothing was published:"]
            lines += [f"  {name}: {problem}" for name, problem in self.harbor_check.items()]
        else:
            lines = [
                f"Published {count(len(self.tasks), 'task')} to {self.output}",
                f"Wrote {count(len(self.wrapped_verifiers), 'test.sh shim')}"
                f" and {count(len(self.wrapped_answers), 'solve.sh script')}",
                f"Harbor's check was skipped: {self.harbor_note}"
                if self.harbor_check is None
                else f"Checked by Harbor {self.harbor_note}",
            ]
        lines += filter(None, [self.dataset_toml_note])
        return "\n".join([*self.warnings, *map(printable, lines)])


def publish_harbor(target: AnyPath, output: AnyPath, *, silence: Setting = ()) -> PublishReport:
    """Publish the dataset, template or task at `target` as Harbor task folders in `output`.

    What Harbor's check refuses is in the report; any other refusal is a `PublishError`.
    `silence` is a list of codes to allow, or a dict from each code to patterns.
    """
    options = Options(_real(target), _real(output))
    with _as_publish_error(), _one_at_a_time, ExitStack() as held:
        report = PublishReport(Path(os.path.expanduser(output)))
        return _publish(options, Silence(silence), held, report)


def _publish(
    options: Options, silence: Silence, held: ExitStack, report: PublishReport
) -> PublishReport:
    source = pipeline.discover(options)
    pipeline.preflight(source, options)
    if inside(options.output, source.folder):
        raise refused("bad-output", options.output, "the output is inside the source")
    harbor = load_harbor()
    pipeline.hold_output(source, options, held, "publish_harbor", keep_work=False)
    checkers = pipeline.Checkers(source, options, pipeline.installed())
    checkers.silence = silence
    reader = pipeline.open_reader(source, options)
    findings: list[Problem] = []

    def build(task: pipeline.TaskSource) -> pipeline.Compared:
        done, _, _ = pipeline.build_task(reader, checkers, task)
        findings.extend(map(task.own, done.findings))
        return done.summary, done.change

    (built, root, problems, warnings), staged = pipeline.check_all(source, reader, build)
    with collecting(problems):
        pipeline.check_manifest(harbor, root)
    warnings = silence.rest([*(root.warnings if root else ()), *warnings, *findings])
    denied = list(filter(is_error, warnings))
    if not root or denied or any(problem.code != "harbor-refused" for problem in problems):
        raise Refused(*problems, *denied)
    if not problems:
        pipeline.Commit(pipeline.Output(options.output), built, staged, root.entries).move()

    report.tasks = sorted(built)
    report.wrapped_verifiers = [task_id for task_id in report.tasks if built[task_id].shim]
    report.wrapped_answers = [task_id for task_id in report.tasks if built[task_id].answer]
    report.harbor_check = {p.task or MANIFEST: p.message for p in problems} if harbor else None
    report.harbor_note = harbor.version if harbor else INSTALL_HINT
    report.dataset_toml_note = root.note
    found = causes(warnings)
    report.warnings = ["\n".join(render([cause], os.getcwd())) for cause in found]
    return report


def harbor_format_check(
    task_folders: Iterable[AnyPath], dataset_toml: str | None = None
) -> tuple[dict[str, str] | None, str]:
    """Return Harbor's refusals by folder name and its version, or else None and INSTALL_HINT."""
    with _as_publish_error():
        require_utf8_locale(os.getcwd())
        harbor = load_harbor()
    if harbor is None:
        return None, INSTALL_HINT
    found = {Path(f).name: harbor.check_task(_real(f)) for f in task_folders}
    if dataset_toml is not None:
        found[MANIFEST] = harbor.check_manifest(dataset_toml)
    return {name: fault.message for name, fault in found.items() if fault}, harbor.version


def published_dataset_toml(dataset_file: AnyPath) -> str | None:
    """Return the published manifest's text, or None if the file is absent or has only [gym]."""
    dataset_file = os.path.expanduser(dataset_file)
    if not os.path.lexists(dataset_file):
        return None
    with _as_publish_error():
        manifest = Manifest.read(os.path.abspath(dataset_file))
    return manifest.text if manifest.published else None


def strip_gym_table(text: str) -> str:
    """Return the text of a dataset.toml without its `gym` key. Every other byte stays."""
    with _as_publish_error():
        return Manifest(text, os.path.abspath(MANIFEST)).text


def _real(path: AnyPath) -> str:
    return os.path.realpath(os.path.expanduser(path))


@contextmanager
def _as_publish_error() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise PublishError("\n".join(render(causes(refusal.problems), os.getcwd()))) from None
