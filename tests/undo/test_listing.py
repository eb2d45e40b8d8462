"""How an undo lists what it does."""

import pytest

from tests.support.window import run

BUILD = "mkdir -p build/deep/empty; for n in {1..30}; do echo $n | tee build/{,deep/}part$n.o; done"


@pytest.mark.parametrize(
    ("command", "back", "forth"),
    [
        ("rm -r build", "restored build/ (60 files)", "removed build/ (60 files)"),
        ("rm -r build/deep", "restored build/deep/ (30 files)", "removed build/deep/ (30 files)"),
        ("cp -r build ~/copy", "removed ~/copy/ (60 files)", "restored ~/copy/ (60 files)"),
        ("mv build out", "moved out/ to build/ (60 files)", "moved build/ to out/ (60 files)"),
        ("mkdir -p new/{a,b}", "removed new/", "restored new/"),
        ("mkdir new; echo x > new/f", "removed new/f", "restored new/f"),
        (
            "mv build/part1.o kept; rm -r build",
            "restored build/ (59 files) moved kept to build/part1.o",
            "removed build/ (59 files) moved build/part1.o to kept",
        ),
    ],
)
def test_a_whole_folder_is_one_row(bench, command, back, forth):
    bench.user(BUILD + "; echo only > build/part1.o")
    bench.asked(command)
    bench.back()
    assert bench.said == f'Undid "{command}" {back} /redo reverses this.'
    bench.forth()
    assert bench.said == f'Redid "{command}" {forth} /undo reverses this.'


def test_the_plan_has_that_one_row_too(bench):
    bench.user(BUILD)
    bench.asked("rm -r build")
    assert run("undo").stdout.splitlines()[1:] == ["  restore  build/ (60 files)"]


def test_a_folder_that_stays_for_the_users_file_is_not_said_to_be_removed(bench):
    bench.asked("mkdir new; echo a > new/a; echo b > new/b")
    bench.user("echo mine > new/mine")
    bench.back()
    assert "removed new/a removed new/b skipped new: stays" in bench.said
