"""An image holds what its task says, in real engines."""

import json
import shutil
import tomllib

import pytest

from engines import ENGINES, IMAGE, REGISTRY
from repo import finish, next_line, wait_for
from rig_registry import Downloads
from support import MANIFEST, task, write

pytestmark = pytest.mark.exhaustive
COPIES = f"FROM {IMAGE}\nCOPY in.txt /in.txt\n"
# This stands in for a file system that keeps whole seconds, with every write in the same one.
WHOLE_SECONDS = """
import os, harbor_publisher.images.build_folders as module
def write_folder(entries, folder, write=module.write_folder):
    content = write(entries, folder)
    for path in entries:
        os.utime(f"{folder}/{path}", (1, 1))
    return content
module.write_folder = write_folder
"""
REGISTRY_THAT_FAILS = """
import http.server, json, pathlib
CODES = {401: "UNAUTHORIZED", 403: "DENIED", 404: "MANIFEST_UNKNOWN", 429: "TOOMANYREQUESTS"}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status = int(pathlib.Path("status").read_text())
        if self.path == "/v2/" and status != 401:
            status = 200
        code = CODES.get(status, "UNAVAILABLE")
        body = json.dumps({"errors": [{"code": code, "message": code.lower()}]}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
    do_HEAD = do_GET
    def log_message(self, *arguments): pass
server = http.server.HTTPServer(("127.0.0.1", 5001), Handler)
pathlib.Path("listening").touch()
while not pathlib.Path("stop").exists():
    server.timeout = 0.1
    server.handle_request()
"""


def copying(word):
    return task({"environment/Dockerfile": COPIES, "environment/in.txt": word})


def pin_of(repo, id):
    return tomllib.loads((repo.out / id / "task.toml").read_text())["environment"]["docker_image"]


def inside(rig, image, *command):
    return rig.run(rig.name, "run", "--rm", "--network=none", image, *command).out


def built_files(rig, folder, ids):
    """Build each task as Harbor does, from a folder named environment, and read its file."""
    for id in ids:
        rig.run("docker", "buildx", "build", "--load", "--tag", id, f"{folder}/{id}/environment")
    return [inside(rig, id, "cat", "/in.txt") for id in ids]


def test_no_pin_holds_another_tasks_file_where_mtimes_are_equal(repo, engine):
    repo.declare(f"images=Images('{REGISTRY}/bench')", WHOLE_SECONDS)
    repo.add({id: copying(id) for id in "abcdef"})
    rig = engine("docker", registry=True)
    rig.ok("images", "publish")
    assert [inside(rig, pin_of(repo, id), "cat", "/in.txt") for id in "abcdef"] == [*"abcdef"]


def test_tasks_keep_their_own_files_in_the_unpacked_archive(repo, engine):
    repo.add({id: copying(id) for id in "abcd"})
    repo.ok()
    repo.run("tar", "--format=posix", "-czf", "out.tar.gz", "out")
    (repo.path / "unpacked").mkdir()
    repo.run("tar", "-xzf", "out.tar.gz", "-C", "unpacked")
    assert built_files(engine("docker"), "unpacked/out", "abcd") == [*"abcd"]


@pytest.mark.parametrize("name", ENGINES)
def test_a_busy_registry_a_refused_login_and_a_lost_image_are_told_apart(repo, engine, name):
    repo.declare(f"images=Images('{REGISTRY}/bench', engine='{name}')")
    repo.add({"a": copying("a")})
    rig = engine(name, registry=True)
    rig.ok("images")
    downloads = Downloads(rig)
    downloads()
    for flags, asked in (([], 0), (["-a"], 1)):
        assert "built 0 images" in rig.ok(*flags, "images").out
        assert downloads() == asked
    lock = repo.path / "images.lock"
    lock.write_text(lock.read_text().replace(REGISTRY, "localhost:5001"))
    with open(rig.env["CONTAINERS_REGISTRIES_CONF"], "a") as file:
        file.write('[[registry]]\nlocation = "localhost:5001"\ninsecure = true\n')
    assert rig.fails("-a", "images").codes == ["registry-unavailable"]
    expected = {
        429: "registry-unavailable",
        503: "registry-unavailable",
        401: "registry-login",
        403: "registry-login",
        404: "image-lost",
    }
    if name == "podman":
        del expected[429]  # It would try again for half a minute.
    with rig.spawn(repo.python, "-c", REGISTRY_THAT_FAILS):
        try:
            wait_for((repo.path / "listening").exists)
            for status, code in expected.items():
                write(repo.path, {"status": str(status)})
                result = rig.fails("-a", "images")
                assert result.codes == [code], result.err
                assert ("refresh=" in result.err) == (status == 404)
        finally:
            write(repo.path, {"stop": ""})


def test_podman_pushes_nothing_that_its_own_build_leaves_out(repo, engine):
    bases = "bases=[Base('base', 'base/Dockerfile')]"
    repo.declare(f"images=Images('{REGISTRY}/bench', {bases}, engine='podman')")
    context = {"Dockerfile": f"FROM {IMAGE}\nCOPY data /data\n", "data/q": "", "data/answers": ""}
    hides, other = "data/answers\n", "data/q\n"
    write(repo.path, {"base": context | {".containerignore": hides, ".dockerignore": other}})
    environments = {
        "user": {"Dockerfile": "FROM base\n"},
        "plain": context | {".containerignore": hides},
        "named": context | {"Dockerfile.containerignore": hides, ".dockerignore": other},
        "both": context | {"Dockerfile.dockerignore": hides, ".containerignore": other},
    }
    repo.add({id: task({"environment": files}) for id, files in environments.items()})
    rig = engine("podman", registry=True)
    rig.ok("images", "publish")
    for id in environments:
        folder = "base" if id == "user" else f"src/{id}/environment"
        rig.run("podman", "build", "--tag", "own", ".", cwd=repo.path / folder)
        assert inside(rig, pin_of(repo, id), "ls", "/data") == inside(rig, "own", "ls", "/data")
        assert inside(rig, "own", "ls", "/data") == "q\n", id


@pytest.mark.parametrize("name", ENGINES)
def test_a_local_base_is_built_for_the_engines_own_platform(repo, engine, name):
    bases = "bases=[Base('base', 'base/Dockerfile')]"
    repo.declare(f"images=Images({bases}, engine='{name}', platform='linux/s390x')")
    write(repo.path, {"base": {"Dockerfile": "FROM scratch\nCOPY word /\n", "word": ""}})
    repo.add({"a": task({"environment/Dockerfile": "FROM base\n"})})
    rig = engine(name)
    assert rig.ok("images", "format=json").dataset["images"]["built"] == ["base:latest"]
    rig.run(name, "build", "src/a/environment")
    ours, native = json.loads(rig.run(name, "image", "inspect", "base", IMAGE).out)
    assert ours["Architecture"] == native["Architecture"]
    assert rig.ok("images", "format=json").dataset["images"]["built"] == []


@pytest.mark.parametrize("name", ENGINES)
def test_an_image_that_is_made_from_a_base_is_not_taken_for_it(repo, engine, name):
    repo.declare(f"images=Images(bases=[Base('base', 'base/Dockerfile')], engine='{name}')")
    write(repo.path, {"base": {"Dockerfile": COPIES, "in.txt": "ours"}})
    write(repo.path, {"patch/Dockerfile": "FROM base\nRUN echo patched >/in.txt\n"})
    repo.add({"a": task({"environment/Dockerfile": "FROM base\n"})})
    rig = engine(name)
    rig.ok("images")
    rig.run(name, "build", "--tag", "base", "patch")
    rig.ok("images")
    assert inside(rig, "base", "cat", "/in.txt") == "ours"


def on_a_local_base(repo, engine):
    """Declare a task whose oracle passes only if its base says "good", and that waits to play."""
    wait = """
import os, time, pathlib
from harbor_publisher.harbor.job import Job
def run(job, *arguments, run=Job.run):
    pathlib.Path("playing").touch()
    while os.path.exists("hold"):
        time.sleep(0.05)
    return run(job, *arguments)
Job.run = run
"""
    repo.declare("images=Images(bases=[Base('base', 'base/Dockerfile')]), trials=Trials()", wait)
    grade = "#!/bin/sh\ngrep good /app/said; echo $((! $?)) >/logs/verifier/reward.txt\n"
    files = {"solution/solve.sh": "#!/bin/sh\ncp /in.txt /app/said\n", "tests/test.sh": grade}
    repo.add({"a": task(files | {"environment/Dockerfile": "FROM base\n"})})
    write(repo.path, {"base": {"Dockerfile": COPIES, "in.txt": "good"}})
    other = repo.path.with_name("other")
    shutil.copytree(repo.path, other)
    write(repo.path, {"base/in.txt": "bad", "hold": ""})
    rig = engine("docker")
    playing = rig.start("trial", "passes=passes")
    wait_for((repo.path / "playing").exists)
    return rig, playing, other


def test_a_second_checkout_waits_to_move_a_base_that_is_being_played(repo, engine):
    rig, playing, other = on_a_local_base(repo, engine)
    second = rig.start("images", cwd=other)
    said = next_line(second)
    (repo.path / "hold").unlink()
    assert finish(playing).codes == ["oracle-failed"]
    assert "waiting for another run that uses the base base:latest" in said
    assert finish(second).status == 0


def test_no_pass_is_kept_if_another_program_moves_the_base(repo, engine):
    rig, playing, other = on_a_local_base(repo, engine)
    rig.run("docker", "build", "--tag", "base", other / "base")
    (repo.path / "hold").unlink()
    assert finish(playing).codes == ["base-moved"]
    assert list((repo.path / "passes").iterdir()) == []


@pytest.mark.parametrize("path", ["in.txt", "Dockerfile"])
def test_files_of_one_size_are_mixed_up_after_the_hubs_packer(repo, engine, path):
    from harbor.publisher.publisher import Publisher

    for id in "ab":
        text = id if path == "in.txt" else f"FROM {IMAGE}\nRUN printf {id} >/in.txt\n"
        repo.add({id: copying("same"), f"{id}/task.toml": f'[task]\nname = "org/{id}"\n'})
        repo.add({f"{id}/environment/{path}": text, "dataset.toml": MANIFEST})
    repo.declare("sync_digests=True")
    # Only an old Docker, such as the rig's, mixes up Dockerfiles.
    assert repo.ok().codes == (["mixed-up-file"] if path == "in.txt" else [])
    for id in "ab":
        files = list((repo.out / id / "environment").iterdir())
        Publisher._create_archive(repo.out / id, files, repo.path / "task.tar.gz")
        shutil.unpack_archive(repo.path / "task.tar.gz", repo.path / "hub" / id, filter="data")
    rig = engine("docker")
    assert built_files(rig, "out", "ab") == ["a", "b"]
    assert built_files(rig, "hub", "ab") == ["a", "a"]
