"""`doit images` and the images' lock, with a stand-in for the engine."""

import json
import tomllib

import pytest
from harbor.environments.definition import environment_content_hash
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition

import stand_in_engine
from repo import finish, wait_for
from stand_in_engine import calls
from support import LOCK, gym_task, rows, task, template, tree, write

SETTINGS = "[environment]\nnetwork_mode = 'no-network'\ncpus = 3\nworkdir = '/w'\nenv.A = 'b'\n"
SEPARATE = 'artifacts = ["/w"]\n[verifier]\nenvironment_mode = "separate"\n'
VERIFIERS = {"tests/Dockerfile": "FROM upper\nCOPY . /tests\n"}


def declare(repo, more="", dataset=""):
    bases = "bases=[Base('upper', 'upper/Dockerfile'), Base('lower', 'lower/Dockerfile')]"
    repo.declare(f"images=Images('reg.test/b', {bases}, {more}), {dataset}")


def on(dockerfile, name=None, **more):
    return task({"environment/Dockerfile": dockerfile, **more}, name and f"org/{name}")


def pushed(repo, *args):
    return repo.ok("images", "format=json", *args).dataset["images"]["built"]


def locked(repo):
    first, *lines = map(json.loads, (repo.path / "images.lock").read_text().splitlines())
    assert first == {"format": 1}
    return {line["of"]: line["image"] for line in lines}


def image_of(repo, id):
    config = tomllib.loads((repo.out / id / "task.toml").read_text())
    return config.get("environment", {}).get("docker_image")


@pytest.fixture
def repo(repo):
    stand_in_engine.install(repo)
    declare(repo)
    write(repo.path, {"lower/Dockerfile": "FROM python\n", "upper/Dockerfile": "FROM lower\n"})
    repo.add({"a": on("FROM upper\n", "a"), "b": on("FROM lower\n", "b"), "c": on("FROM x\n", "c")})
    return repo


def test_a_publish_writes_what_was_pushed_and_asks_no_engine(repo):
    assert "images: 3 not in the lock (run `doit images`)" in repo.ok().out
    assert (calls(repo), image_of(repo, "a")) == ([], None)
    assert pushed(repo) == ["a", "b", "c", "lower:latest", "upper:latest"]
    calls(repo)
    assert repo.ok("format=json").dataset["pins"] == {"pinned": 3}
    repo.ok("status")
    images = locked(repo)
    assert [image_of(repo, id) for id in "abc"] == [images[id] for id in "abc"]
    dockerfile = (repo.out / "a/environment/Dockerfile").read_text()
    assert dockerfile == f"FROM {images['upper:latest']}\n# Built as {images['a']}\n"
    assert (calls(repo), tree(repo.out)) == ([], repo.from_nothing()[1])
    assert repo.ok("images").out == "src: built 0 images, 5 up to date\n"


def test_each_distinct_environment_is_built_once(repo):
    repo.add({"t": template({"tasks.jsonl": rows(*range(100)), "environment/x": ""})})
    assert len(pushed(repo)) == 6
    assert sum(call.startswith("buildx build") for call in calls(repo)) == 6
    (repo.src / "t/environment/x").chmod(0o600)
    assert pushed(repo) == []
    (repo.src / "t/environment/x").chmod(0o700)
    assert pushed(repo) == ["0"]
    declare(repo, "platform='linux/arm64'")
    assert len(pushed(repo)) == 6


def test_more_images_than_run_at_once_are_each_built_once_after_their_bases(repo):
    repo.add({f"t{n}": on(f"FROM upper\nRUN echo {n}\n") for n in range(9)})
    assert len(pushed(repo)) == 14
    assert sum(call.startswith("buildx build") for call in calls(repo)) == 14
    assert repo.ok("format=json").dataset["pins"] == {"pinned": 12}


def test_an_edit_of_a_base_builds_its_users_and_undoing_it_builds_nothing(repo):
    repo.ok("images", "publish")
    before = tree(repo.out)
    write(repo.path, {"upper/Dockerfile": "FROM lower\nRUN true\n"})
    assert repo.ok("format=json").dataset["pins"] == {"not in the lock": 1, "pinned": 2}
    assert image_of(repo, "a") is None
    assert pushed(repo) == ["a", "upper:latest"]
    write(repo.path, {"upper/Dockerfile": "FROM lower\n"})
    assert pushed(repo) == []
    repo.ok()
    assert tree(repo.out) == before


def test_a_release_refuses_what_is_not_locked_and_a_refresh_shows_its_cost(repo):
    declare(repo, dataset=LOCK)
    result = repo.fails("release")
    assert result.codes == ["unpinned"]
    assert "`doit images`" in result.err
    repo.ok("images", "release")
    calls(repo)
    assert pushed(repo, "refresh=upper,c") == ["a", "c", "upper:latest"]
    made = calls(repo)
    assert sum("--no-cache" in call for call in made) == 2
    assert [call for call in made if call.startswith("pull")] == [
        "pull --platform linux/amd64 x:latest"
    ]
    diff = repo.ok("diff", "format=json").dataset["diff"]
    assert [(one["task"], one["effect"]) for one in diff] == [("a", "rerun"), ("c", "rerun")]
    assert "base image upper:latest" in diff[0]["changed"]
    assert repo.fails("images", "refresh=typo").codes == ["no-tasks"]
    assert repo.fails("publish", "refresh=a").codes == ["bad-variable"]


def test_a_refresh_reaches_a_provider_that_names_its_copy_after_the_folder(repo):
    def identity(*args):
        repo.ok("images", "publish", *args)
        folder = repo.out / "c/environment"
        return environment_content_hash(folder, docker_image=image_of(repo, "c"))

    assert identity() != identity("refresh=c")


def test_a_refresh_spares_what_it_is_told_to_and_says_what_it_cannot_build(repo):
    repo.add({"own": on(None, **{"task.toml": "environment.docker_image = 'mine'"})})
    pushed(repo)
    assert pushed(repo, "refresh=*er,!lower") == ["a", "upper:latest"]
    result = repo.ok("images", "refresh=own")
    assert "no image of their own to refresh: own" in result.out + result.err


def test_podman_has_no_cache_where_it_would_overlook_a_change(repo):
    declare(repo, "engine='podman'")
    repo.add({"b/environment/Dockerfile": "FROM x\nRUN --mount=target=/c cp /c/a /\n"})
    repo.add({"c/environment/Dockerfile": "FROM x\nCOPY <<END /a\n1\nEND\n"})
    assert len(pushed(repo)) == 5
    assert sum("--no-cache" in call for call in calls(repo)) == 2


@pytest.mark.parametrize("program", ["docker", "podman"])
def test_an_engine_that_tells_no_digest(repo, program):
    declare(repo, f"engine='{program}'")
    write(repo.path, {"mute": ""})
    result = repo.fails("images")
    assert set(result.codes) == {"image-failed"}
    assert "did not tell" in result.err
    assert not (repo.path / "images.lock").exists()


def test_a_failed_build_is_shown_at_its_dockerfile_and_the_others_go_on(repo):
    write(repo.path, {"upper/Dockerfile": "FROM lower\nRUN broken\n"})
    repo.add({"c/environment/Dockerfile": "FROM x\nRUN broken\n"})
    result = repo.fails("images")
    assert result.codes == ["image-failed"] * 2
    for said in ("upper/Dockerfile:2", "src/c/environment/Dockerfile:2 (task c)", "it broke"):
        assert said in result.err
    assert sorted(locked(repo)) == ["b", "lower:latest"]


def test_an_image_that_the_registry_has_lost_is_not_built_again_by_itself(repo):
    pushed(repo)
    registry, before = repo.path.parent / "registry", locked(repo)
    registry.write_text(registry.read_text().replace(before["c"].partition("@")[2], ""))
    assert repo.fails("-a", "images").codes == ["image-lost"]
    assert locked(repo) == before
    assert pushed(repo, "refresh=c") == ["c"]


def test_a_killed_run_keeps_what_it_had_pushed(repo):
    repo.add({"a/environment/Dockerfile": "FROM upper\nRUN slow\n", "../hold": ""})
    process = repo.start("images")
    wait_for(lambda: (repo.path / "images.lock").exists() and len(locked(repo)) == 4)
    process.kill()
    finish(process)
    wait_for(lambda: not repo.processes())
    (repo.path / "hold").unlink()
    assert pushed(repo) == ["a"]


def test_what_is_left_alone_is_counted(repo):
    compose = "environment/docker-compose.yaml"
    repo.add(
        {
            "own": on("FROM lower\n", **{"task.toml": "environment.docker_image = 'mine'"}),
            "builds": on("FROM x\n", **{compose: "services:\n  db:\n    build: .\n"}),
            "names": on("FROM x\n", **{compose: "services:\n  main:\n    image: mine\n"}),
            "sidecar": on("FROM x\n", **{compose: "services:\n  db:\n    image: db # no build\n"}),
            "local": on("FROM x\n", **{compose: "services:\n  db:\n    image: lower\n"}),
            "base": on(None, **{"task.toml": "environment.docker_image = 'lower'"}),
        }
    )
    pins = repo.ok("images", "publish", "format=json").dataset["pins"]
    assert pins == {
        "pinned": 4,
        "a compose file's image on a tag": 1,
        "its own docker_image": 1,
        "a compose file that builds": 2,
        "a base that only this machine has": 1,
    }
    assert any("(builds, names)" in note for note in repo.ok("format=json").dataset["notes"])
    for id in ("own", "builds", "names"):
        assert tree(repo.out / id) == tree(repo.src / id)
    assert image_of(repo, "base") == locked(repo)["lower:latest"]


def resolved(folder):
    """The settings and the image of each verifier, as Harbor resolves them."""
    loaded = Task(folder)
    found = [
        resolve_verifier_environment_definition(loaded.config, loaded.paths, step)
        for step in loaded.config.steps or [None]
    ]
    configs = [one and one.config.model_dump() | {"folder": one.directory} for one in found]
    return [config and config.pop("docker_image") for config in configs], configs


def test_a_pinned_verifier_keeps_its_settings_and_follows_its_tests(repo):
    steps = {
        "task.toml": f"{SETTINGS}[[steps]]\nname = 's'\n[[steps]]\nname = 't'\n"
        "verifier.environment_mode = 'separate'\n",
        **{f"steps/{name}/instruction.md": "Step." for name in "st"},
    }
    tasks = {
        "inherits": task({"task.toml": SEPARATE + SETTINGS, **VERIFIERS}),
        "table": task({"task.toml": f"{SEPARATE}environment.cpus = 1\n{SETTINGS}", **VERIFIERS}),
        "steps": task(steps | VERIFIERS),
        "all-steps": task(steps | VERIFIERS | {"task.toml": SEPARATE + steps["task.toml"]}),
        "shared": task(
            steps
            | VERIFIERS
            | {"task.toml": SEPARATE.replace("separate", "shared") + steps["task.toml"]}
        ),
        "own-step": task(
            steps
            | {
                "steps/t/tests/Dockerfile": "FROM x\nCOPY . /tests\n",
                "steps/t/tests/test.sh": "true",
            }
        ),
        "shim": gym_task({"task.toml": SEPARATE + SETTINGS}),
    }
    repo.add(tasks)
    declare(repo, dataset="verifier_image='lower'")
    repo.ok("images", "publish")
    before = {id: resolved(repo.out / id) for id in tasks}
    assert not any(image for images, _ in before.values() for image in images)
    assert locked(repo)["upper:latest"] in (repo.out / "inherits/tests/Dockerfile").read_text()

    declare(repo, "verifiers=True", "verifier_image='lower'")
    repo.ok("images", "publish")
    for id in tasks:
        images, settings = resolved(repo.out / id)
        assert settings == before[id][1]
        assert images[-1] in locked(repo).values() and images[-1] != image_of(repo, id)
    repo.add({"inherits/tests/test.sh": "true", "shim/task_data.json": '{"answer": "1"}'})
    assert repo.ok("format=json").dataset["pins"]["not in the lock"] == 2
    assert [resolved(repo.out / id)[0] for id in ("inherits", "shim")] == [[None], [None]]


@pytest.mark.parametrize(
    "config",
    [
        "environment = 'x'",
        f"steps = [{{name = 's', verifier = 1}}]\n{SEPARATE}",
        f"steps = [1, {{name = 's'}}]\n{SEPARATE}",
    ],
)
def test_a_pin_neither_hides_a_broken_table_nor_trips_over_it(repo, config):
    declare(repo, "verifiers=True")
    step = {f"steps/s/{path}": text for path, text in VERIFIERS.items()}
    step |= {"steps/s/instruction.md": "Step.", "steps/s/tests/test.sh": "true"}
    repo.add({"d": task(step | {"task.toml": f"steps = [{{name = 's'}}]\n{SEPARATE}"})})
    pushed(repo)
    repo.add({"d/task.toml": config})
    with_pins = repo.fails().codes
    repo.declare()
    assert with_pins == repo.fails().codes


@pytest.mark.parametrize(
    "config",
    [
        "",
        "[environment]\r\ncpus = 2",
        "environment = { cpus = 2 }",
        "[environment.env]\nA = 'b'\n[[environment.mcp_servers]]\nname = 'm'\nurl = 'http://m'",
        "[environment]\ndocker_image = ''\nallow_internet = false",
    ],
)
def test_a_pin_fits_any_spelling_of_the_table(repo, config):
    repo.add({"c/task.toml": config})
    repo.ok("images", "publish")
    before = tomllib.loads(config).get("environment", {})
    after = tomllib.loads((repo.out / "c/task.toml").read_text())
    assert after == {"environment": before | {"docker_image": locked(repo)["c"]}}


def test_the_lock_as_people_save_and_merge_it(repo):
    repo.ok("images", "publish")
    lock = repo.path / "images.lock"
    lines = lock.read_text().splitlines()
    lock.write_bytes("\r\n\r\n".join([*lines, lines[-1]]).encode("utf-8-sig"))
    assert repo.built() == []
    other = json.dumps(json.loads(lines[1]) | {"image": f"x@sha256:{'0' * 64}"})
    for damage in ("<<<<<<< HEAD", lines[1][:30], other, lines[1].replace("@", "\\nRUN x@")):
        lock.write_text("\n".join([*lines, damage]))
        result = repo.fails()
        assert result.codes == ["bad-lock"]
        assert "images.lock:7" in result.err


def test_nothing_is_pushed_for_a_lock_that_git_ignores(repo):
    repo.git("init")
    write(repo.path, {".gitignore": "*.lock\n"})
    assert repo.fails("images").codes == ["ignored-lock"]
    assert not (repo.path / "images.lock").exists()
    assert [call for call in calls(repo) if "build" in call or "push" in call] == []
    write(repo.path, {".gitignore": "*.lock\n!images.lock\n"})
    assert pushed(repo)
    assert [call for call in calls(repo) if "build" in call or "push" in call]


def test_datasets_share_images(repo):
    images = "Images('reg.test/b', bases=[Base('upper', 'upper/Dockerfile')])"
    both = "Dataset('src', 'out', images=i), Dataset('src', 'two', 'two', images=i, select=['c'])"
    repo.dodo(f"i = {images}\ntask_publish = harbor_rules({both})")
    repo.ok("images")
    calls(repo)
    repo.ok("images", "publish", "refresh=c")
    assert sum(call.startswith("buildx build") for call in calls(repo)) == 1
    assert tree(repo.out / "c") == tree(repo.path / "two/c")


def test_a_refresh_is_not_lost_to_a_dataset_with_the_same_image(repo):
    both = "Dataset('src', 'out', images=i, select=['c']), Dataset('more', 'two', images=i)"
    repo.dodo(f"i = Images('reg.test/b')\ntask_publish = harbor_rules({both})")
    write(repo.path, {"more": {"d": on("FROM x\n")}})
    repo.ok("images")
    for id in "cd":
        before = set(locked(repo).values())
        repo.ok("images", f"refresh={id}")
        assert set(locked(repo).values()) != before


def test_without_an_engine_or_without_images(repo):
    assert repo.fails("images", env={"PATH": "/nowhere"}).codes == ["engine-unavailable"]
    repo.declare()
    assert repo.fails("images").codes == ["bad-setting"]


def test_no_private_file_is_pushed(repo):
    repo.add({"c/environment/.env": "SECRET=1"})
    assert repo.fails("images").codes == ["private-file"]
    assert calls(repo) == []


def test_images_cannot_come_between_a_build_and_its_publish(repo):
    for first in ("check", "stage", "stage:src/a"):
        assert repo.fails(first, "images", "publish").codes == ["bad-variable"]
    assert "a needs upper:latest: run `doit images`" in repo.ok("preview", "only=a").err
    repo.ok("check", "images")
    assert "doit images" not in repo.ok("preview", "only=a").err


DIGEST = f"@sha256:{'0' * 64}"
COMPOSE = "environment/docker-compose.yaml"


@pytest.mark.parametrize(
    ("files", "state"),
    [
        ({COMPOSE: "services: {db: {image: 'db:1%s'}}"}, "a compose file's image on a tag"),
        (
            {COMPOSE: "services: {main: {volumes: [{type: image, source: 'db:1%s', target: /a}]}}"},
            "a compose file's image on a tag",
        ),
        ({"task.toml": "environment.docker_image = 'db:1%s'"}, "its own docker_image"),
        (
            {"task.toml": SEPARATE, "tests/Dockerfile": "FROM db:1%s\nCOPY . /tests\n"},
            "a verifier's base on a tag",
        ),
        (
            {"task.toml": SEPARATE + "environment.docker_image = 'db:1%s'"},
            "its own docker_image",
        ),
    ],
)
def test_a_task_is_pinned_only_if_every_image_that_it_runs_is(repo, files, state):
    for id, digest in (("tag", ""), ("digest", DIGEST)):
        filled = {path: text.replace("%s", digest) for path, text in files.items()}
        repo.add({id: on("FROM x\n", **filled)})
    assert repo.ok("images", "publish", "format=json").dataset["pins"] == {"pinned": 4, state: 1}
    [note] = repo.ok("format=json").dataset["notes"]
    assert "(db:1)" in note
    assert ("Images(verifiers=True)" if "verifier" in state else "@sha256") in note


def test_a_push_has_no_attestation_and_a_context_of_its_own_name(repo):
    pushed(repo)
    builds = [call.split() for call in calls(repo) if call.startswith("buildx build")]
    assert all("--provenance=false" in words for words in builds)
    assert len({words[-1].rpartition("/")[2] for words in builds}) == len(builds) == 5


def test_sigterm_leaves_no_build_folder(repo, tmp_path):
    repo.add({"c/environment/Dockerfile": "FROM x\nRUN slow\n", "../hold": ""})
    (temporary := tmp_path / "temporary").mkdir()
    process = repo.start("images", env={"TMPDIR": str(temporary)})
    wait_for(lambda: (repo.path / "images.lock").exists() and len(locked(repo)) == 4)
    assert list(temporary.glob("*/image/Dockerfile"))
    process.terminate()
    finish(process)
    assert list(temporary.iterdir()) == []


def test_a_base_whose_name_is_split_is_never_built_on_a_local_tag(repo):
    repo.add({"b/environment/Dockerfile": "FROM low\\\ner\n"})
    assert repo.fails("images").codes == ["unresolved-image"]
    assert "b" not in locked(repo)


@pytest.mark.parametrize(
    ("service", "dotenv", "is_local"),
    [
        ("{image: 'lower:latest'}", "", True),
        ("{image: $DB}", "DB=lower", True),
        ("{build: {context: ., args: [B=lower]}}", "", True),
        ("{build: {context: ., additional_contexts: {b: 'docker-image://lower'}}}", "", True),
        ("{image: lower, ports: !reset [], command: !override a}", "", True),
        ("{image: db, volumes: [{type: image, source: lower, target: /a}]}", "", True),
        ("{image: $FROM_THE_TASK}", "", True),
        ("{image: 'lower:7'}", "", False),
        ("{image: $OTHER}", "OTHER=db", False),
        ("{image: db, hostname: lower} # lower", "NAME=lower", False),
    ],
)
def test_a_release_refuses_a_compose_file_that_names_a_base(repo, service, dotenv, is_local):
    declare(
        repo,
        dataset=f"{LOCK}, silence={{'private-file': ['*', '*/.env']}}",
    )
    repo.add({f"c/{COMPOSE}": f"services:\n  db: {service}\n", "c/environment/.env": dotenv})
    repo.add({"c/task.toml": "task.name = 'org/c'\nenvironment.env.FROM_THE_TASK = 'lower'"})
    pins = repo.ok("images", "publish", "format=json").dataset["pins"]
    assert ("a base that only this machine has" in pins) == is_local
    result = repo.doit("release")
    assert (result.status != 0, result.codes) == (is_local, ["local-base"] * is_local)


def test_a_service_that_is_built_from_a_base_is_released_with_its_digest(repo):
    declare(repo, dataset=LOCK)
    repo.add({f"c/{COMPOSE}": "services: {db: {build: db}}"})
    repo.add({"c/environment/db/Dockerfile": "FROM lower\n"})
    repo.ok("images", "release")
    published = (repo.out / "c/environment/db/Dockerfile").read_text()
    assert published == f"FROM {locked(repo)['lower:latest']}\n"
