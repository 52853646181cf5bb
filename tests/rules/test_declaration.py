import pytest

import doit_harbor
from support import task


def test_the_public_names():
    assert set(doit_harbor.__all__) >= {"DOIT_CONFIG", "Dataset", "Trials", "harbor_rules"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("sync_digest=True", "help: use sync_digests"),
        ("strict='no'", "True or False"),
        ("exclude=3", "list of strings"),
        ("name='a/b'", "one word"),
        ("silence=['no-enviroment']", "help: use no-environment"),
        ("silence=['bad-toml']", "cannot be silenced"),
        ("silence={'bad-toml': ['a']}", "cannot be silenced"),
        ("silence={'lfs-pointer': True}", "a dict from codes to lists of patterns"),
        ("trials='docker'", "a Trials(...)"),
        ("trials=Trials(samples=1)", "help: use sample"),
        ("trials=Trials(sample=0)", "1 or more"),
        ("'name', 'more'", "too many positional"),
    ],
)
def test_a_mistyped_setting(repo, settings, said):
    repo.declare(settings)
    result = repo.fails()
    assert result.codes == ["bad-setting"]
    assert "dodo.py:2" in result.err
    assert said in result.err


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("ouptut=x", "use output="),
        ("STRICT=1", "use strict="),
        ("format=jsno", "text|json|github"),
        ("strict=maybe", "strict=1"),
        ("output=", "is empty"),
    ],
)
def test_a_mistyped_variable(repo, variable, said):
    repo.add({"a": task()})
    result = repo.fails(variable)
    assert result.codes == ["bad-variable"]
    assert said in result.err


def test_a_users_own_variables_are_left_alone(repo):
    repo.add({"a": task()})
    repo.declare(more="import doit\ndoit.get_var('outputs')")
    assert repo.ok("outputs=1", "colour=red").err == ""


@pytest.mark.parametrize(
    ("source", "name"), [("'.'", "dataset"), ("'x/y/'", "y"), ("'x', name='mine'", "mine")]
)
def test_the_name_in_targets(repo, source, name):
    repo.dodo(f"task_publish = harbor_rules(Dataset({source}, output='out'))")
    assert f"publish:{name}" in repo.ok("list", "--all").out.split()
