"""`doit images` builds with no private file."""

import pytest

import stand_in_engine
from stand_in_engine import calls
from support import task, write

OWN = "src\ndodo.py\nout\n.out.publish\n.doit.db*\nimages.lock\n"


@pytest.fixture
def repo(repo):
    stand_in_engine.install(repo)
    declare(repo)
    files = {"D": "FROM python\nCOPY . /opt\n", "upper/Dockerfile": "FROM base\n", "lib/a": ""}
    write(repo.path, files | {".gitignore": "*.pem\nkeys/\n.mypy_cache/\nout/\n__pycache__/\n"})
    repo.add({"a": task({"environment/Dockerfile": "FROM upper\nCOPY . /app\n"})})
    write(repo.path, {".dockerignore": OWN})
    repo.git("init")
    return repo


def declare(repo, repository="reg.test/b", more=""):
    bases = "bases=[Base('base', 'D', context='.'), Base('upper', 'upper/Dockerfile')]"
    repo.declare(f"images=Images({repository!r}, {bases}), {more}")


def pushed(repo):
    return repo.ok("images", "format=json").dataset["images"]["built"]


@pytest.mark.parametrize("repository", ["reg.test/b", None])
@pytest.mark.parametrize("path", [".env", "lib/.env.local", "lib/deploy.pem", "keys/deep/one"])
def test_a_private_file_in_a_bases_context(repo, path, repository):
    declare(repo, repository)
    write(repo.path, {path: "SECRET=1"})
    result = repo.fails("images")
    assert (result.codes, calls(repo)) == (["private-file"], [])
    assert f"--> {path.removesuffix('/deep/one')}" in result.err
    write(repo.path, {".dockerignore": OWN + path})
    assert "base:latest" in pushed(repo)


@pytest.mark.parametrize("path", [".env", "deploy.pem"])
def test_a_private_file_in_a_task(repo, path):
    write(repo.path, {"D": "FROM python\n", f"src/a/environment/{path}": "SECRET=1"})
    assert (repo.fails("images").codes, calls(repo)) == (["private-file"], [])


def test_a_base_that_takes_a_task_is_not_pushed(repo):
    write(repo.path, {"D": "FROM python\nCOPY src /opt\n", ".dockerignore": ""})
    assert (repo.fails("images").codes, calls(repo)) == (["solution-in-image"], [])


def test_a_pin_does_not_turn_the_check_of_the_solution_off(repo):
    repo.add({"a/solution/solve.sh": "solve", "a/environment/run.sh": "solve"})
    declare(repo, more="silence=['solution-in-image']")
    pushed(repo)
    declare(repo)
    assert repo.fails().codes == ["solution-in-image"]


def test_a_file_that_is_not_copied_or_is_committed_or_is_a_cache_is_no_fault(repo):
    write(repo.path, {"D": "FROM python\nCOPY lib /opt\n", "lib/.env": "", ".env": "", "a.pem": ""})
    repo.git("add", "lib/.env")
    assert len(pushed(repo)) == 3
    write(repo.path, {"lib/.mypy_cache/x": ""})
    assert pushed(repo) == []


def test_a_repository_inside_a_bases_context_is_asked_about_its_own_files(repo):
    write(repo.path, {"lib/vendor": {".gitignore": "*.key\n.ruff_cache/\n", ".env": "FIXTURE=1"}})
    repo.git("init", "lib/vendor")
    repo.git("-C", "lib/vendor", "add", ".")
    assert len(pushed(repo)) == 3
    write(repo.path, {"lib/vendor/.ruff_cache/x": ""})
    assert pushed(repo) == []
    write(repo.path, {"lib/vendor/deep/deploy.key": "SECRET"})
    assert repo.fails("images").codes == ["private-file"]


def test_a_repository_that_git_ignores_is_private_as_a_whole(repo):
    write(repo.path, {"keys/clone/a": ""})
    repo.git("init", "keys/clone")
    repo.git("-C", "keys/clone", "add", ".")
    result = repo.fails("images")
    assert result.codes == ["private-file"] and "--> keys " in result.err


def test_a_change_to_what_git_ignores_is_seen_and_can_be_silenced(repo):
    write(repo.path, {"D": "FROM python\nCOPY lib /opt\n", "lib/made": ""})
    repo.ok("images", "publish")
    write(repo.path, {".git/info/exclude": "made\n"})
    result = repo.fails()
    assert result.codes == ["private-file"]
    setting = 'silence={"private-file": ["a/base:latest/lib/made"]}'
    assert setting in result.err
    declare(repo, more=setting)
    assert repo.ok("images").err == ""
