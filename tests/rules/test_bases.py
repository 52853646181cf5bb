"""Base images are inputs of their tasks. Nothing here needs an engine."""

import shutil
from pathlib import Path

import pytest

from harbor_publisher.images.references import references, with_images
from support import FOLDER, LOCK, task, tree, write

SEPARATE = 'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n'
BASES = """bases=[
    Base('lower', 'docker/lower.Dockerfile', context='.'),
    Base('ghcr.io/acme/upper:v1', 'docker/upper/Dockerfile'),
]"""
FILES = {
    "docker/lower.Dockerfile": "FROM python\nCOPY lib/*.py tools /opt/\n",
    "docker/upper/Dockerfile": "FROM lower\nCOPY . /opt/\n",
    "docker/upper/data": "1",
    "docker/upper/.dockerignore": "notes\n",
    "lib/a.py": "1",
    "tools/deep/run": "1",
}


def on(name, dockerfile, config="", **more):
    toml = f'{config}[task]\nname = "org/{name}"\n'
    return {name: task({"environment/Dockerfile": dockerfile, "task.toml": toml, **more})}


def diff(repo, *args):
    found = repo.ok("diff", "format=json", *args).dataset["diff"]
    return {one["task"]: (one["effect"], *one["changed"]) for one in found}


@pytest.fixture
def released(repo):
    repo.declare(f"{LOCK}, images=Images({BASES})")
    write(repo.path, FILES)
    verifier = {"tests/Dockerfile": "FROM ghcr.io/acme/upper:v1\nCOPY . /tests\n"}
    compose = {"environment/docker-compose.yaml": "services: {db: {image: lower}}"}
    repo.add(
        on("from", "FROM lower:latest\n")
        | on("arg", "ARG BASE=ghcr.io/acme/upper:v1\nFROM ${BASE}\n")
        | on("copy", "FROM python\nCOPY --from=lower /opt /opt\n")
        | on("image", None, "environment.docker_image = 'lower'\n")
        | on("compose", "FROM python\n", **compose)
        | on("verifier", "FROM python\n", SEPARATE, **verifier)
        | on("stage", "FROM python AS lower\nFROM lower\n")
        | on("prebuilt", "FROM lower\n", "environment.docker_image = 'python'\n")
    )
    assert repo.ok("release", "strict=1").err == ""
    return repo


def test_a_change_to_a_base_is_a_change_to_just_its_users(released):
    write(released.path, {"docker/upper/data": "2"})
    assert diff(released) == {
        "arg": ("rerun", "base image ghcr.io/acme/upper:v1"),
        "verifier": ("regrade", "the verifier's base image ghcr.io/acme/upper:v1"),
    }
    write(released.path, {"tools/deep/run": "2"})
    found = diff(released)
    assert sorted(found) == ["arg", "compose", "copy", "from", "image", "verifier"]
    assert found["from"] == ("rerun", "base image lower:latest")


def test_a_base_is_just_the_files_that_it_can_take(released):
    unseen = ["lib/a.txt", "lib/deep/b.py", "other", "docker/upper/notes", "tools/x.pyc"]
    write(released.path, dict.fromkeys(unseen, "new") | {"tools/empty": FOLDER, "link": Path("/")})
    (released.path / "lib/a.py").chmod(0o600)
    assert diff(released) == {}
    for change in (
        lambda: (released.path / "lib/a.py").chmod(0o700),
        lambda: write(released.path, {"lib/b.py": ""}),
        lambda: shutil.rmtree(released.path / "tools/deep"),
    ):
        change()
        assert "from" in diff(released)
        released.ok("release")


def test_a_line_of_dockerignore_that_hides_nothing_changes_nothing(released):
    write(released.path, {".dockerignore": "jobs\n"})
    assert diff(released) == {}
    write(released.path, {".dockerignore": "**/*.py\n!lib\n"})  # Only BuildKit hides lib/a.py.
    assert "from" in diff(released)


def test_a_compose_file_uses_a_base_in_many_ways(repo):
    images = "Images(bases=[Base('base', 'D')])"
    repo.declare(f"{LOCK}, images={images}, silence={{'private-file': ['*/.env']}}")

    def composed(name, service, config="", **more):
        files = {"docker-compose.yaml": f"services:\n  db: {service}\n", **more}
        return on(name, "FROM x\n", config, **{f"environment/{p}": t for p, t in files.items()})

    own = "environment.docker_image = 'mine'\n"
    users = (
        composed("beside", "{image: base}", own)
        | composed("built", "{build: db}", own, **{"db/Dockerfile": "FROM base"})
        | composed("default", "{image: '${DB:-base}'}")
        | composed("dotenv", "{image: $DB}", **{".env": "DB=docker.io/library/base"})
        | composed(
            "extends",
            "{extends: {file: db.yml, service: db}}",
            **{"db.yml": "services: {db: {image: base}}"},
        )
        | composed("inline", "{build: {dockerfile_inline: FROM base}}")
        | composed("named", "{build: {dockerfile: db.docker}}", **{"db.docker": "FROM base"})
    )
    others = composed("other", "{image: acme/base, working_dir: /base, hostname: database}")
    others |= composed("comment", "{image: db, hostname: base} # On the base of db.")
    repo.add(users | others | {"../D": "FROM python\n"})
    repo.ok("release")
    write(repo.path, {"D": "FROM python:3\n"})
    assert sorted(diff(repo)) == sorted(users)


OWN = [".doit.db.harbor", ".out.publish", "dodo.py", "harbor.lock", "out"]


def test_a_base_that_takes_the_whole_repo_is_refused_until_it_leaves_those_files_out(repo):
    repo.declare(f"{LOCK}, images=Images(bases=[Base('all', 'Dockerfile')])")
    repo.add(on("a", "FROM all\n") | {"../Dockerfile": "FROM python\nCOPY . /\n"})
    result = repo.fails("release")
    assert sorted(result.codes) == ["bad-base", "solution-in-image"]
    assert all(name in result.err for name in [*OWN, "src/a"])
    ignored = [".doit.db*", *OWN[1:-1], "out/**"]
    write(repo.path, {".dockerignore": "\n".join(ignored)})
    assert repo.fails("release").codes == ["solution-in-image"]
    write(repo.path, {".dockerignore": "\n".join([*ignored, "src"])})
    repo.ok("release")
    repo.git("init")
    assert diff(repo) == {}


@pytest.mark.parametrize(
    ("source", "codes"),
    [
        ("src/a/solution", ["solution-in-image"]),
        ("layer", ["solution-in-image"]),
        ("out/a/tests", ["bad-base"]),
        ("src/a/environment lib", []),
    ],
)
def test_a_base_that_takes_a_part_of_the_repo(repo, source, codes):
    repo.declare("shared=[Shared('layer')], images=Images(bases=[Base('b', 'D')])")
    others = dict.fromkeys(["layer/solution/x", "lib/solution/x"], "1")
    repo.add(on("a", "FROM b\n", **{"solution/solve.sh": "true"}))
    write(repo.path, others | {"D": "FROM python\n"})
    repo.ok()
    write(repo.path, {"D": f"FROM python\nCOPY {source} /opt/\n"})
    assert repo.doit().codes == codes


def test_a_revision_shows_a_changed_base(released):
    clone = released.clone("harbor.lock", "docker", "lib", "tools")
    write(clone.path, {"docker/upper/data": "2"})
    assert sorted(diff(clone, "against=HEAD")) == ["arg", "verifier"]


def test_bases_that_are_only_local_change_no_byte(released):
    released.declare()
    without = released.from_nothing()[1]
    released.declare(f"images=Images({BASES})")
    released.ok()
    assert tree(released.out) == without


def test_an_unused_base_and_a_near_miss(repo):
    images = "Images(bases=[Base('bench-base', 'D'), Base('python:ours', 'D')])"
    repo.dodo(
        f"images = {images}\ntask_publish = harbor_rules(Dataset('src', 'out', images=images),"
        " Dataset('src', 'lite', 'lite', images=images, select=['other']))"
    )
    repo.add({"../D": "FROM python:3.12\n"} | on("other", "FROM python:3.12\n"))
    repo.add(on("slip", "\nFROM bench_base\n") | on("tag", "FROM bench-base:1\n"))
    result = repo.ok("check:src")
    assert sorted(result.codes) == ["mistyped-base"] * 2 + ["unused-base"] * 2
    assert "src/slip/environment/Dockerfile:2" in result.err
    repo.add(on("slip", "FROM bench-base\n") | on("tag", "FROM python:ours\n"))
    assert repo.ok().err == ""


@pytest.mark.parametrize(
    ("files", "code", "said"),
    [
        ({"D": None}, "bad-base", "is missing"),
        ({"D": "FROM b"}, "bad-base", "in a circle"),
        ({"D": "FROM x\nCOPY l /", "l": Path("/")}, "link", "--> l"),
        ({"D": "FROM x\nCOPY l/* /", "l": Path("src")}, "link", "the base b:latest"),
    ],
)
def test_a_base_that_cannot_be_read(repo, files, code, said):
    repo.declare("images=Images(bases=[Base('b', 'D')])")
    write(repo.path, files | {"src": on("a", "FROM b\n")})
    result = repo.fails()
    assert result.codes == [code]
    assert said in result.err


def test_a_remote_environment_cannot_see_a_local_base(repo):
    repo.declare("images=Images(bases=[Base('b', 'D')]), trials=Trials('daytona')")
    repo.add(on("a", "FROM b\n") | {"a/solution/solve.sh": "", "../D": "FROM python\n"})
    assert repo.fails().codes == ["local-base"]
    assert not (repo.path / ".out.publish/trials").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("FROM b", "FROM PIN"),
        ("FROM b AS b", "FROM PIN AS b"),
        (
            "\ufefffrom --platform=x docker.io/library/b:latest AS b\r\nFROM b\r\n",
            "\ufefffrom --platform=x PIN AS b\r\nFROM b\r\n",
        ),
        (
            "ARG X='b'\nARG Y=${X}\nFROM \\\n# b\n  $Y\n",
            "ARG X='b'\nARG Y=${X}\nFROM \\\n# b\n  PIN\n",
        ),
        ("ARG X\nFROM ${X:-b}", "ARG X\nFROM PIN"),
        (
            "FROM bb\nCOPY --from=b b b\nRUN --mount=from=b,target=b b",
            "FROM bb\nCOPY --from=PIN b b\nRUN --mount=from=PIN,target=b b",
        ),
        ("FROM b:1\nARG X=b\nFROM $X\nRUN cat <<E\nFROM b\nE\n", None),
    ],
)
def test_a_base_is_replaced_and_no_other_byte(before, after):
    replaced = with_images(before.encode(), {"b:latest": "PIN"})
    assert replaced.decode() == (after or before)
    assert "b:latest" not in [reference.image for reference in references(replaced)]
