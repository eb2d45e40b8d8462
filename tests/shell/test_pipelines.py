import sys

import pytest

from devbuddy.shell.bash import Shell

SETUP = 'fail() { return "$1"; }'
WRITER = f"{sys.executable} -c 'while True: print(1)'"


@pytest.fixture
def run(project):
    shell = Shell(project)

    def run(command):
        return shell.run(command, timeout=20, show=lambda text: None)

    run(SETUP)
    yield run
    assert shell.defined == {"fail"}
    shell.close()


@pytest.mark.parametrize(
    ("command", "failed"),
    [
        ("fail 3 | tail -30", [("fail 3", 3)]),
        ("cd . && fail 1 2>&1 | tail -5 && echo pushed", [("fail 1 2>&1", 1)]),
        ("fail 2 |& cat >/dev/null # quiet\necho done", [("fail 2 2>&1", 2)]),
        ("echo | fail 4 | cat; true | cat | cat; echo", [("fail 4", 4)]),
        ("fail 1 | cat; fail 2 | cat", [("fail 1", 1), ("fail 2", 2)]),
        ("fail 5 | while read -r line; do :; done", [("fail 5", 5)]),
        ("true; (cd /; fail 6) | cat", [("", 6)]),
        ("for n in 1 2; do fail 7 | cat; done", [("fail 7", 7)]),
        ("set -eu; IFS=,; fail 8 | cat; exit 0", [("fail 8", 8)]),
        ("grep x nope | head", [("grep x nope", 2)]),
        ("yes | head -1", []),
        (f"{WRITER} | head -1", []),
        ("echo a | grep b | wc -l; diff <(echo a) <(echo b) | head", []),
        ("fail 1 || echo 'a | b'", []),
    ],
)
def test_the_part_of_a_pipeline_that_failed_is_named(run, command, failed):
    result = run(command)
    assert result.status == 0
    assert [(part.text, part.status) for part in result.failed_parts] == failed


@pytest.mark.parametrize(
    ("command", "status", "output"),
    [
        ("echo | cat; fail 3; echo $?; echo a b; echo $_", 0, "\n3\na b\nb\n"),
        ("fail 3 | fail 4; echo ${PIPESTATUS[@]}", 0, "3 4\n"),
        ("echo | fail 9", 9, ""),
        ("set -o pipefail; fail 2 | cat", 2, ""),
        ("cat <<E | cat\na\nE", 0, "a\n"),
        ("set -x; : | :", 0, "++ :\n++ :\n"),
    ],
)
def test_watching_changes_nothing_that_a_command_does(run, command, status, output):
    result = run(command)
    assert (result.status, result.output.text(1000)) == (status, output)


def test_nothing_is_added_to_a_command_that_is_not_whole(run):
    assert "devbuddy" not in run("cat <<E | cat\na").output.text(1000)
