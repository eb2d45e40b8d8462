"""Without git's part, undo takes back what git did to files, and says what it leaves."""

import subprocess

import pytest


@pytest.fixture(autouse=True)
def repository(bench):
    bench.user("""
        git init -qb main; echo one > a; echo ignored > .gitignore; git add .; git commit -qm 1
        git checkout -qb other; echo two > a; git commit -qam 2; git checkout -q main
    """)


def commit():
    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)[:7]


@pytest.mark.parametrize(
    "commands",
    [
        ["git checkout -q other"],
        ["git merge -q other"],
        ["echo new > a", "git commit -qam 3"],
        ["git checkout -qb third", "echo new > a"],
    ],
)
def test_an_undo_that_leaves_git_elsewhere_says_where_it_was(bench, commands):
    was = commit()
    with bench.undo.task("work"):
        assert not any(".git/HEAD" in bench.command(command) for command in commands)
    assert not bench.back().complete
    assert bench.read("a") == "one\n"
    assert f"git was on main at {was}" in bench.said
    assert bench.forth().complete
    assert bench.read("a") != "one\n"


def test_the_same_holds_in_a_work_tree(bench, home):
    bench.user("mv .git ../bare; echo 'gitdir: ../bare' > .git")
    bench.task("git checkout -q other")
    bench.back()
    assert "git was on main" in bench.said


def test_nothing_is_said_once_git_is_back_where_it_was(bench):
    bench.task("git checkout -q other; touch new")
    bench.user("git checkout -q main")
    assert bench.back().complete
    assert not (bench.root / "new").exists()


@pytest.mark.parametrize("command", ["git stash -uq", "git clean -fdxq", "git reset -q --hard"])
def test_work_that_git_threw_away_comes_back(bench, command):
    bench.user("echo mine > a; echo mine > untracked; echo mine > ignored")
    bench.task(command)
    assert bench.back().complete
    assert [bench.read(name) for name in ("a", "untracked", "ignored")] == ["mine\n"] * 3


def test_a_task_that_only_commits_is_passed_over(bench):
    bench.task("git commit -qm 3 --allow-empty")
    bench.back()
    assert bench.said == "Nothing to undo."
