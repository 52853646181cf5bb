"""The rule set, whole. `rule.py` says what each column means.

after -> _source -> stage:<dataset>/<id> ... -> _gate -> _pinned -> _play -> publish -> release
  |                                               |                   `-> trial
  `-> images, preview, _snapshot                  `-> check, grade, diff                status
"""

from .rule import AFTER, If, Rule
from .targets import (
    diff,
    gate,
    grade,
    images,
    preview,
    publish,
    release,
    source,
    stage,
    status,
    trial,
)

# fmt: off
RULES = [
    Rule("_source", source.take, waits=[AFTER], follows=["images"]),
    Rule("stage", stage.build, needs=["_source"], each=stage.ids, fresh=stage.fresh,
         tell=stage.tell, explain=stage.explain, info=stage.info,
         help="build task folders; stage:<dataset>/<id> is one of them"),
    Rule("_stages", needs=["_source"], finds=("stage", source.ids)),
    Rule("_gate", gate.judge, needs=["_source", "stage"], despite_failures=True,
         explain=gate.explain),
    Rule("check", waits=["_gate"], takes=["only"], explain=gate.explain,
         help="build and check what changed; leave the output alone"),
    Rule("_play", trial.play, needs=["_gate"], takes=["repeat", "environment", "passes"],
         follows=["_pinned"], by_name=True, explain=trial.explain),
    Rule("trial", waits=["_play"], takes=["only", "shard"], by_name=True,
         explain=trial.explain, info=trial.info,
         help="play what changed in Harbor; leave the output alone"),
    Rule("publish", publish.move, needs=["_gate"], waits=[If(trial.gates_publish, "_play")],
         follows=["_pinned", "_play", "grade"], takes=["passes"], whole=True,
         explain=status.explain_publish, clean=publish.clean,
         help="build what changed, swap the output"),
    Rule("status", status.compare, follows=["images", "publish"], whole=True, by_name=True,
         explain=status.explain,
         help="say what a publish would add, change and remove; fail if anything"),
    Rule("grade", grade.grade, needs=["_gate"], takes=["only", "workspace"],
         by_name=True, steps_aside=True, explain=grade.explain,
         help="run the changed Python verifiers on this machine"),
    Rule("preview", preview.copy, waits=[AFTER], takes=["only"], misuses=preview.misuses,
         follows=["images"], by_name=True, steps_aside=True, prints=True,
         help="build the tasks of only= into folders of their own, and print those"),
    Rule("diff", diff.compare, needs=["_gate"], takes=["against", "reuse"], misuses=diff.misuses,
         whole=True, by_name=True, steps_aside=True, explain=gate.explain,
         help="say which old results still hold"),
    Rule("_snapshot", diff.write_snapshot, waits=[AFTER], by_name=True),
    Rule("images", images.push, waits=[AFTER], follows=["_gate", "publish"], takes=["refresh"],
         misuses=images.misuses, whole=True, by_name=True, steps_aside=True,
         help="build and push the images that their lock lacks"),
    Rule("_pinned", images.require_pins, needs=["_gate"], by_name=True),
    Rule("release", release.record, needs=["_gate"],
         waits=["_pinned", If(trial.gates_release, "_play"), "publish"], takes=["reuse"],
         misuses=release.misuses, by_name=True, steps_aside=True, explain=status.explain_publish,
         help="publish, then record the versions in the lock"),
]
# fmt: on
