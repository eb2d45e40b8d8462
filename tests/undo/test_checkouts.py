"""A commit can hold the folders that undo skips. When git brings one, undo takes it away."""

import pytest

from tests.support.undo_bench import Bench, picture

# `link` is a file on `main`, and a virtual environment on `vendored`.
HISTORY = """
git init -qb main; mkdir src; echo a > src/a; echo l > link; git add .; git commit -qm 1
git checkout -qb vendored; rm link
mkdir -p node_modules/p/node_modules/q src/__pycache__ link/lib new/.tox .svn
echo x | tee node_modules/p/node_modules/q/i.js src/__pycache__/a.pyc link/pyvenv.cfg link/lib/m \\
    new/.tox/t .svn/entries > /dev/null
ln -s p node_modules/alias; head -c 2000 /dev/zero > node_modules/big
git add -Af; git commit -qm 2; git checkout -q main
"""


def files(top):
    return {path: what for path, what in picture(top).items() if not path.startswith(".git")}


def there_and_back(bench, top, command):
    before = files(top)
    assert bench.asked(command) == "can be undone"
    after = files(top)
    assert any("node_modules" in path for path in after)
    bench.restart()
    assert bench.back(git=True).complete, bench.said
    assert files(top) == before
    assert bench.forth(git=True).complete, bench.said
    assert files(top) == after


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("true", "git checkout vendored"),
        ("true", "git switch vendored"),
        ("true", "git merge vendored"),
        ("true", "git rebase vendored"),
        ("true", "git cherry-pick vendored"),
        ("true", "git reset --hard vendored"),
        ("true", "git restore -s vendored ."),
        ("true", "git mv src node_modules"),
        ("git diff --binary main vendored > ../patch", "git apply ../patch"),
        ("mkdir node_modules; echo m > node_modules/m; git stash -uq", "git stash pop"),
    ],
)
def test_skipped_folders_that_git_brings_go_back_and_forth(bench, small_limit, setup, command):
    bench.user(f"{HISTORY}\n{setup}")
    there_and_back(bench, bench.root, command)


def test_so_do_those_of_a_repository_outside_the_project(home):
    (home / "other").mkdir()
    bench = Bench(home)
    bench.user(f"cd other\n{HISTORY}")
    there_and_back(bench, home / "other", "git -C other checkout vendored")
    bench.undo.close()


def test_what_was_installed_there_since_stays(bench):
    bench.user(HISTORY)
    bench.asked("git checkout vendored")
    bench.user("echo mine > node_modules/mine")
    assert not bench.back(git=True).complete
    assert [path.name for path in (bench.root / "node_modules").iterdir()] == ["mine"]


def test_a_skipped_folder_that_is_renamed_meanwhile_is_renamed_back(bench):
    bench.user(f"{HISTORY}\nmkdir .venv; echo v > .venv/v")
    before = files(bench.root)
    bench.asked("mv .venv old; git checkout vendored")
    assert bench.back(git=True).complete, bench.said
    assert files(bench.root) == before
