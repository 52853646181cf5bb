"""Every error and warning has a stable code, and a usual help line."""

WAY_OUT = 'with Trials(on="request"), no publish or release waits for trials'

ERRORS = {
    # The declaration
    "bad-setting": "fix that argument in dodo.py; Python's help(doit_harbor.Dataset) lists them",
    "bad-variable": "`doit help <command>` lists the variables that a command takes",
    "old-git": "install git 2.33 or newer",
    "bad-locale": "set LC_ALL=C.UTF-8, or PYTHONUTF8=1",
    "dataset-clash": "give each Dataset its own name, its own lock and an output apart",
    "after-failed": "fix that task; doit's message about it is above",
    "ignored": "`doit forget` the task, to end `doit ignore`",
    "init-failed": "fix that, and run `doit harbor-init` again",
    # The source
    "no-tasks": "a task is a folder with a task.toml, at most 6 levels below the source",
    "duplicate-id": "rename one: the output is flat, so ids must differ",
    "duplicate-name": "change one [task].name: Harbor keys a dataset on it and would drop a task",
    "link": "replace the link with a copy of what it points at",
    "special-file": "remove it: only files and folders can be published",
    "wrong-case": "rename it: Harbor and Gym match file names exactly",
    "unreadable": "make it readable, or move it out of the dataset",
    "changed-while-read": "run the build again",
    "too-large": "keep bulk data in a file under tests/ or environment/, which has no limit",
    "too-deep": "flatten it",
    "bad-encoding": "save the file as UTF-8, not as UTF-16 or in a legacy encoding",
    "bad-toml": 'fix that line; text goes in quotes, as in key = "text"',
    "bad-json": "fix the JSON: it must be one object",
    "bad-row": 'write one object a line: {"task_id": "a", "task_data": {...}}',
    "bad-task-id": 'use a string that can be a folder\'s name, such as "task-001"',
    "reserved-field": "rename the field: Gym keeps the prefix _ng_ for itself",
    "bad-template": "a placeholder is {{ key }}, {{ key | shell }} or {{ key | json }}",
    "missing-field": "add the field to the row, or take the placeholder out",
    "bad-layer": "name a folder shaped like a task, or give a file its place with into=",
    "bad-name": (
        "change it: each half of org/name starts with a letter or a digit, and has only those,"
        " '_', '-' and single dots"
    ),
    "path-clash": "rename or remove one of them",
    "bad-verifier": "fix the Python",
    "verifier-response": "grade from `workspace`: have the agent write its answer to a file",
    "separate-verifier": (
        'set Dataset(verifier_image=...) to an image with Python, or environment_mode = "shared"'
    ),
    "hidden-generated-file": "add a `!` line for it to the ignore file",
    "dropped-copy-source": (
        "give the file another name, and restore it in the COPY, as in `COPY a.pyc.bin /app/a.pyc`"
    ),
    "bad-ignore-file": "fix or remove that line, and save the file as UTF-8",
    "bad-model": "task_data.py must import cleanly and define a pydantic model named TaskData",
    "bad-task-data": "fix the fields, or the TaskData model; values are never converted",
    "bad-manifest": 'dataset.toml needs a [dataset] table with name = "org/name"',
    "bad-root-file": "name a regular file that lies directly in the dataset root",
    # Harbor
    "harbor-refused": "fix it as Harbor's message says",
    "harbor-broken": "reinstall Harbor, or rename the folder or module that shadows it",
    "lint-unavailable": "install Harbor 0.25 or newer, or drop Dataset(lint=True)",
    "bad-lint-config": "use select, extend-select and ignore, each a list of Harbor's rule names",
    # House rules
    "check-failed": "fix the task as the command's output says",
    "check-wrote": "make the command only read the folder that it is given",
    # The output
    "bad-output": "choose a new or empty folder, or one that a publish wrote",
    "foreign-entry": "move it out of the output; a publish never removes what it did not write",
    "write-failed": "free some space or fix the permissions, and run again; nothing to clean up",
    "worker-died": "run the build again; if memory ran out, use fewer workers, as in `doit -n 1`",
    "out-of-date": "run `doit publish`",
    # Releases
    "bad-lock": "restore it from git; after a merge, keep each line with the higher version",
    "ignored-lock": "add a line `!<the lock's name>` at the end of .gitignore, and commit the lock",
    "reused-version": "put the reverted release back in the lock, or set an unused major version",
    "partial-checkout": "run `git sparse-checkout disable`, or release from a full clone",
    "bad-version": 'write it as version = "1.2.3", or leave it to the lock',
    "version-clash": "give the tasks different names, or both datasets a lock and the same layers",
    "bad-revision": "compare with another revision, or with a folder that you have built",
    "no-lock": 'set Dataset(lock="harbor.lock"), and commit that file after each release',
    # Images
    "bad-base": "fix Base(...): its paths are relative to dodo.py",
    "engine-unavailable": "install and start it, or choose the other with Images(engine=...)",
    "image-failed": "fix it as the builder says; for a push, log in with the engine's own command",
    "image-lost": "run `doit images refresh=<name>`, which gives its tasks a major version",
    "registry-login": "log in to the registry with the engine's own command, and run again",
    "registry-unavailable": "run again later; the lock and its images need no change",
    "unresolved-image": "write the image's name out on one line, or as the plain default of an ARG",
    "base-moved": "run again, once nothing else builds or tags an image of that name",
    "unpinned": "run `doit images`, and commit its lock",
    "local-base": "give Images a repository and run `doit images`, or play in docker or podman",
    # Trials
    "oracle-failed": "fix the solution or the verifier, so that the solution passes",
    "nop-passed": "make the verifier fail a workspace in which nothing was done",
    "wrong-passed": "make the verifier refuse that answer",
    "wrong-unplayed": "fix the script; if it is meant to fail, end it with `exit 0`",
    "no-reward": "make the verifier write a reward whatever the agent did",
    "environment-failed": "fix the task's environment/; for a flaky one, set Trials(retries=...)",
    "host-variable": "name it in Trials(env=[...]), if the task may read it",
    "trials-unavailable": f"make `harbor run` work with this environment; {WAY_OUT}",
}

DENIED = {
    "flaky": "fix the task, or clear it with `doit -a trial only=<id> repeat=5`, with any passes=",
    "trial-failed": "fix the task, or play it again with `doit trial only=<id>`",
    "nop-scores": "make the verifier give 0 to a workspace in which nothing was done",
    "example-passes": "change the example, or make the grader check the values",
    "no-solution": "add solution/solve.sh",
    "untracked-file": "run `git add -f` on it, move it out, or make it a target of an `after` task",
    "local-image": "declare it with Images(repository, bases=[Base(...)]), and run `doit images`",
    "stale-image": "push a new image and name it there, or drop docker_image and use Images(...)",
    "lfs-pointer": "run `git lfs pull`",
    "no-environment": "add environment/Dockerfile, or set [environment].docker_image",
    "misnamed-environment": "name it Dockerfile or docker-compose.yaml",
    "missing-copy-source": "add the file to the build's context, or fix the path",
    "empty-copy-source": "put a file in it, such as .gitkeep, or use RUN mkdir",
    "solution-in-image": "remove the whole copy, or keep it out with a .dockerignore",
    "mistyped-key": "fix the key, or move it to [metadata] if it is your own",
    "windows-script": "write tests/test.bat and solution/solve.bat yourself",
    "crlf-script": "save it with LF line ends; `*.sh text eol=lf` in .gitattributes keeps them",
    "script-syntax": "fix the script",
    "exit-before-reward": "write `if COMMAND; then`, or `set +e` before the command",
    "test-in-solution": "move the file to tests/, and run it from /tests",
    "tests-not-in-image": "add `COPY . /tests/` to it",
    "unusable-verifier": "define verify(workspace, task_data, state), or with fewer of those",
    "missing-helper": "import only from nemo_gym.verifiers and nemo_gym.verifiers.files",
    "missing-module": 'add it to the tasks with Shared(PATH, into="tests/NAME")',
    "unusable-wrong-answer": "give it an answer.md or a solve.sh, as in wrong/<name>/answer.md",
    "empty-instruction": "say what the agent is to do",
    "not-utf8": "save the file as UTF-8",
    "bad-trajectory": "make it a valid ATIF trajectory, or remove it",
    "private-file": "move it out of the task, or commit it with `git add -f` if it is no secret",
    "left-behind": "rename it, if it is meant to be published: names are matched exactly",
    "passed-over": "add a task.toml, or name the folder in Dataset(exclude=...)",
    "unmatched-pattern": "fix or remove it; it is matched with ids, or with paths if it has a /",
    "value-in-shell": "write {{ key | shell }}, outside any quotes",
    "value-breaks-file": "write {{ key | json }}, outside any quotes",
    "unrendered": "name the file <stem>.template<suffix>; a path is never rendered",
    "orphan-row-folder": "name it after a row's task_id, or remove it",
    "respelled-number": 'write the number in quotes, as in "3.10", or as it would be written',
    "git-failed": "make `git status` work in that folder",
    "dropped-bytecode": "delete it, or give it another suffix and restore that in the Dockerfile",
    "unresolved-compose": "fix the YAML, write the name out, and keep each file in the task",
    "unpublished-mount": "move it into the folder of the compose file, and change the path",
}
"""Errors unless the user silences them. They are returned with warnings, not raised."""

WARNINGS = {
    "overridden-shared-file": "remove it from the layer, or remove the tasks' own copies",
    "empty-folder": "put a file in it, such as .gitkeep",
    "mixed-up-file": (
        "pin the images with Images(repository) and `doit images`, or change one file's size;"
        " it does no harm if only a posix archive gives the tasks out"
    ),
    "unused-base": "name it in a FROM, or take it out of Images(bases=...)",
    "mistyped-base": "write the base's name and tag; a name without a tag means :latest",
    "bad-passes": "delete the file, or get it again; what it held is played again",
    "misleading-version": "give both sides one lock, or set the version in task.toml by hand",
    "stale-digest": "set Dataset(sync_digests=True) to publish the right digests",
    "unlisted-task": "add their [[tasks]] entries, or have none and set Dataset(sync_digests=True)",
    "unnamed-task": 'set Dataset(org="my-org"), which names each such task my-org/<id>',
    "orphan-pin": "remove the entry; a manifest with no [[tasks]] is filled in by itself",
    "gym-overrides": "move these settings into each task.toml",
    "step-without-solve": "add a solve.sh to that folder, or remove the folder",
    "solution-without-solve": "add a solve.sh or an answer.md to it, or remove the folder",
    "renamed-file": "take .template out of its name, or keep the name with Dataset(verbatim=...)",
    "case-clash": "rename one of them",
    "odd-json": "write the value as a string, and each key once",
    "same-task-name": "give the tasks different names; a row is named <org>/<task_id>",
    "same-hub-name": "give one of them a dataset.toml of its own, with Dataset(manifest=...)",
    "no-manifest": 'add a dataset.toml with [dataset] name = "org/name", or drop sync_digests',
    "unversioned-task": 'set Dataset(org="my-org"), which names each such task my-org/<id>',
}

SILENCEABLE = DENIED | WARNINGS

LINT_RULES = (
    *("agent-image-test-leak", "artifact-log-overlap", "compose-additional-capabilities"),
    *("compose-external-bind-mount", "compose-privileged", "compose-symlink-bind-mount"),
    *("compose-writable-bind-mount", "invalid-task-config", "invalid-task-files"),
    *("overlapping-artifacts", "root-agent", "shared-verifier", "unknown-config-field"),
    *("unpinned-image", "unpinned-python-dependency", "unused-harborignore"),
    *("verifier-network-download", "verifier-runtime-install"),
)
"""The rules of Harbor's lint that are known here. Each gives a warning."""
