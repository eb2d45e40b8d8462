"""Generated scripts, judged and then run by real bash. At worst they create a file `m`."""

import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from devbuddy.bash_analysis.reading import read_command
from devbuddy.bash_analysis.scope import UNKNOWN

# Each of these hides a write, or seems to and does not.
FRAMES = [
    "echo {}", "echo '{}'", 'echo "{}"', "echo `{}`", "echo $({})", 'echo "$({})"', "echo a #{}",
    "echo a#{}", "echo \\{}", "echo $'{}'", "echo ${{x:-{}}}", "({})", "{{ {}; }}", "echo a;{}",
    "echo a\n{}", "echo a \\\n{}", "cat <<E\n{}\nE", "cat <<'E'\n{}\nE", "cat <<-E\n\t{}\n\tE",
    "{}\nE", "{}'", '{}"', "{})", "if true; then {}; fi", "cat <<<{}", "x={}",
    "for f in a b; do {}; done", "for f in '{}'; do cat $f; done",
]  # fmt: skip
WORD_PIECES = [
    "a", "-", " ", "'b c'", '"d e"', "\\ ", "\\'", '"\\""', '"\\x"', "''", "*", "?", "'*'", ".",
    "{x,y}", "{", "}", ",", "~", "/", "=", ":", "$V", '"$V"', "${V}", "$S", '"$S"', "$", "é", "#",
]  # fmt: skip


def bash(script, surroundings):
    return subprocess.run(
        ["bash", "-c", script],
        env={**surroundings.environment, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    ).stdout


def test_what_is_judged_read_only_writes_nothing(where, project):
    ran = set()

    @settings(max_examples=600)
    @given(st.lists(st.sampled_from(FRAMES), min_size=1, max_size=4))
    def check(frames):
        script = ">m"
        for frame in frames:
            script = frame.format(script)
        if read_command(script, where()).read_only:
            ran.add(script)
            bash(script, where())
            assert os.listdir(project) == []

    check()
    assert len(ran) > 50


def test_known_arguments_are_the_ones_that_bash_passes(where, project):
    for name in ("a", "aa", "b c", ".a"):
        (project / name).touch()
    surroundings = where(V="value", S="two words")
    compared = set()

    @settings(max_examples=400)
    @given(st.lists(st.sampled_from(WORD_PIECES), min_size=1, max_size=5).map("".join))
    def check(words):
        script = f"printf '%s\\n' start {words}"
        reading = read_command(script, surroundings)
        arguments = reading.calls[-1].words[2:]
        if reading.read_only and UNKNOWN not in "".join(arguments):
            compared.add(words)
            assert bash(script, surroundings).decode().split("\n")[:-1] == arguments

    check()
    assert len(compared) > 100


def test_any_text_can_be_read(where):
    @given(st.text() | st.text("ls $(){}[]<>|&;'\"`\\\n#=~*E-"))
    def check(text):
        reading = read_command(text, where())
        assert reading.read_only == (reading.label == "only reads")
        assert all(path.is_absolute() for path in reading.written)

    check()
