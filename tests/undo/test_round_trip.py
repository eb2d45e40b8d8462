"""Undo gives back the same tree, and redo the changed one."""

import os
import random
import shutil
import sys
from contextlib import suppress

import pytest

from tests.support.undo_bench import Bench, not_root

START = r"""
mkdir -p src/deep empty locked; echo one > a; printf 'x\r\n' > src/b; echo c > src/deep/c
echo KEY=1 > .env; chmod 600 .env; echo .env > .gitignore; ln -s a link; ln -s src folder-link
ln -s nowhere dangling; echo run > run.sh; chmod 755 run.sh; mkfifo pipe
echo in > locked/in; chmod 444 locked/in; chmod 555 locked
"""
BIG = "head -c 2000 /dev/zero"


def round_trip(bench, script):
    before = bench.picture()
    assert bench.task(script)
    after = bench.picture()
    assert after != before
    for _ in range(2):
        bench.restart()
        assert bench.back().complete, bench.said
        assert bench.picture() == before
        assert bench.forth().complete, bench.said
        assert bench.picture() == after


@pytest.mark.parametrize(
    "script",
    [
        "rm a .env; rm -r src empty",
        "sed -i.bak s/x/y/ src/b",
        "chmod 644 .env run.sh; chmod 700 src",
        "mv src lib; mv a z",
        "mv a t; mv run.sh a; mv t run.sh",
        "rm a; mkdir -p a/b; echo new > a/b/c",
        "rm -r src; echo file > src",
        "rm -r src; ln -s empty src",
        "rm folder-link; mkdir folder-link; echo mine > folder-link/b",
        "rm link dangling; ln -s src/b link",
        "echo through > link",
        ": > .gitignore",
        "rm pipe; mkfifo other",
        "chmod u+w locked; rm -f locked/in; echo x > locked/new; chmod u-w locked",
        "chmod u+w locked; rm -rf locked",
        "mkdir -p ro/ro; echo x > ro/ro/x; chmod -R a-w ro",
        "chmod 000 a",
        "chmod 000 src",
        "chmod 600 src/deep",
        "echo two > a; chmod 200 a",
        "cp -p a t; echo two > a; touch -r t a; rm t",
        r"echo x > $'new\nline'; echo y > '-rf *'; echo z > '文 件'",
        'chmod -R u+w .; rm -rf "$PWD"',
        "chmod 700 .",
    ],
)
def test_a_command_is_undone_and_redone_exactly(bench, script):
    bench.user(START)
    round_trip(bench, script)


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
def test_names_that_are_not_utf8_come_back(bench):
    bench.user(r"mkdir $'\xff'; echo x > $'\xff/caf\xe9'; ln -s $'\xfe' link")
    round_trip(bench, r"rm -r $'\xff' link")


@pytest.mark.parametrize(
    "script",
    [
        "mv big other",
        "mv app moved",
        "mv app/node_modules old",
        "mv app/.git app/git-copy",
        "mv big small",
    ],
)
def test_what_has_no_copy_is_renamed_back(bench, small_limit, script):
    bench.user(f"{BIG} > big; echo s > small; mkdir -p app/node_modules; git init -q app")
    bench.user("echo dep > app/node_modules/dep; echo code > app/code")
    round_trip(bench, script)


def test_files_of_a_nested_repository_come_back_and_no_git_folder_is_written(bench):
    bench.user("git init -q .; git init -q inner; echo a > a; echo b > inner/b")

    def times():
        paths = [*bench.root.glob(".git/**/*"), *bench.root.glob("inner/.git/**/*")]
        return {path: path.stat().st_ctime_ns for path in paths}

    before = times()
    round_trip(bench, "rm a inner/b")
    assert times() == before


def test_both_names_of_a_hard_link_get_their_bytes_back(bench):
    bench.user("echo old > a; ln a b")
    round_trip(bench, "echo new > a")


def test_edits_within_one_clock_tick_are_all_seen(bench):
    file = bench.root / "a"
    for number in range(100, 150):
        file.write_text("---")
        with bench.undo.step() as step:
            file.write_text(str(number))
        assert step.summary == "changed a"
    bench.back()
    assert bench.read("a") == "---"


def test_a_task_of_many_commands_is_one_undo_and_each_undo_goes_further_back(bench):
    pictures = [bench.picture()]
    for name in "abc":
        with bench.undo.task(name):
            bench.command(f"echo {name} >> log")
            with bench.undo.task("inner"):
                bench.command(f"echo {name} > {name}")
        bench.task("true")
        pictures.append(bench.picture())
    for expected in pictures[-2::-1]:
        bench.back()
        assert bench.picture() == expected
    assert not bench.back().complete
    assert bench.said == "Nothing to undo."
    for expected in pictures[1:]:
        bench.forth()
        assert bench.picture() == expected
    assert not bench.forth().complete


def test_a_task_whose_changes_cancel_out_is_passed_over(bench):
    bench.task("echo a > a")
    with bench.undo.task("scratch"):
        bench.command("echo t > t")
        bench.command("rm t")
    bench.back()
    assert list(bench.picture()) == ["."]


@not_root
def test_files_of_a_folder_that_was_unreadable_are_not_taken_for_new(bench):
    bench.user("mkdir shut; echo mine > shut/a; chmod 000 shut")
    bench.task("chmod 755 shut")
    bench.back(force=True)
    assert bench.read("shut/a") == "mine\n"


NAMES = ["a", "b", "c", ".env", "two words", "new\nline", "文"]


def shake(root, chance, times):
    """Random operations, of which those that the file system refuses are passed over."""

    def somewhere():
        folders = [folder for folder, _, _ in sorted(os.walk(root))]
        return os.path.join(chance.choice(folders), chance.choice(NAMES))

    def write(path):
        if not os.path.islink(path):
            with open(path, "wb") as file:
                file.write(chance.randbytes(chance.choice([0, 1, 1, 300])))

    def chmod(path):
        if not os.path.islink(path):
            os.chmod(path, chance.choice([0o755, 0o700, 0o555] + [0o600] * os.path.isfile(path)))

    def remove(path):
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)

    operations = [write, write, os.mkdir, os.mkdir, chmod, remove]
    operations += [lambda path: os.symlink(chance.choice(NAMES), path)]
    operations += [lambda path: os.rename(path, somewhere())] * 2
    for _ in range(times):
        with suppress(OSError):
            chance.choice(operations)(somewhere())


@pytest.mark.parametrize("seed", range(40))
def test_random_changes_to_a_random_tree_go_back_and_forth(bench, seed):
    chance = random.Random(seed)
    shake(bench.root, chance, 60)
    pictures = [bench.picture()]
    for number in range(3):
        with bench.undo.task(str(number)):
            for _ in range(chance.randint(1, 3)):
                with bench.undo.step():
                    shake(bench.root, chance, 25)
        if bench.picture() != pictures[-1]:
            pictures.append(bench.picture())
        if chance.random() < 0.3:
            bench.restart()
    assert len(pictures) > 1
    for expected in pictures[-2::-1]:
        assert bench.back().complete, bench.said
        assert bench.picture() == expected
    for expected in pictures[1:]:
        assert bench.forth().complete, bench.said
        assert bench.picture() == expected


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_whatever_the_user_did_since_redo_reverses_undo(project, seed, force):
    bench, chance = Bench(project), random.Random(seed)
    shake(project, chance, 60)
    with bench.undo.step():
        shake(project, chance, 40)
    after_task = bench.picture()
    shake(project, chance, 40)
    edited = bench.picture()
    bench.back(force)
    if not force:
        mine = {p: e for p, e in edited.items() if e[1] is not None and after_task.get(p) != e}
        assert mine.items() <= bench.picture().items()
    bench.forth()
    assert bench.picture() == edited
    bench.undo.close()
