"""What git says of private files, in real repositories."""

import subprocess

import pytest

from harbor_publisher.base.private import ask_git
from support import files, write


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def private(folder):
    answer = ask_git([str(folder)])[str(folder)]
    assert not answer.error
    paths = (path for path in files(folder) if ".git/" not in path)
    return sorted(path for path in paths if answer.why_private(f"{folder}/{path}"))


@pytest.mark.parametrize("place", [".", "a", "x/y/a", ":[a]*"])
@pytest.mark.parametrize("tracked", [True, False])
def test_ignored_files_and_untracked_env_files_are_private(src, place, tracked):
    content = dict.fromkeys(["t/ok", "t/k.pem", "only/k.pem", "t/media/d/x", "t/.envrc"], "")
    write(src, {".gitignore": "*.pem\nmedia/\n", place: content | {"f/.env": "", "f/kept.pem": ""}})
    git(src, "init")
    if tracked:
        git(src, "add", ".")
        git(src / place, "add", "-f", "f/kept.pem")
    write(src / place, {"t/.env.local": ""})
    expected = ["only/k.pem", "t/.env.local", "t/k.pem", "t/media/d/x"]
    assert private(src / place) == ([] if tracked else ["f/.env", "f/kept.pem"]) + expected


@pytest.mark.parametrize("pattern", ["build/", "build/x/*", "*", None])
def test_names_alone_count_in_a_generated_folder_and_outside_git(src, pattern):
    write(src, {".gitignore": f"*.pem\n{pattern}", "build/x/a": {"k.pem": "", "t/.env": ""}})
    if pattern:
        git(src, "init")
    assert private(src / "build/x/a") == ["t/.env"]


def test_a_folder_that_holds_only_ignored_files_is_not_generated(src):
    git(write(src, {".gitignore": "*.pem", "layer/tests/k.pem": ""}), "init")
    assert private(src / "layer") == ["tests/k.pem"]


def test_the_nearest_repository_answers(src):
    git(write(src, {"sub": {".gitignore": "*.pem", "a/k.pem": "", "a/ok": ""}}), "init")
    git(src / "sub", "init")
    assert private(src / "sub/a") == ["k.pem"]


def test_a_repository_that_git_cannot_read_gives_its_message(src):
    write(src, {".git": "gitdir: /absent\n", "a/x": ""})
    assert "not a git repository" in ask_git([f"{src}/a"])[f"{src}/a"].error


@pytest.mark.parametrize("is_submodule", [True, False])
def test_a_repository_inside_the_folder_answers_for_its_own_files(src, is_submodule):
    inner = {".gitignore": "*.key", "k.key": "", ".env": "", "t/.env.local": ""}
    git(write(src, {"a/lib": inner}), "init")
    git(src / "a/lib", "init")
    git(src / "a/lib", "add", ".env")
    if is_submodule:
        git(src, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a/lib")
        git(src, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a/not-cloned")
    assert private(src / "a") == ["lib/k.key", "lib/t/.env.local"]


@pytest.mark.parametrize("patterns", [".*", "*\n!kept"])
def test_an_ignored_file_at_the_top_of_a_repository_is_not_generated(src, patterns):
    git(write(src, {".gitignore": patterns, ".token": "", "kept": ""}), "init")
    path = f"{src}/.token"
    assert ask_git([path])[path].why_private(path)
