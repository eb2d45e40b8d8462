import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devbuddy.base.errors import UserError
from devbuddy.workflow.binding import bind
from devbuddy.workflow.model import Slot

HOSTILE = "a[$(touch m)] `touch m`'; touch m; '\"; touch m #\nEOF\nDEVBUDDY_END\n) touch m * \\"


def output(code, value):
    """Run `code` in bash, with the value in place of each §."""
    parts = [part for piece in code.split("§") for part in (piece, Slot("variable", "v"))]
    text, variables = bind(tuple(parts[:-1]), lambda slot: value)
    done = subprocess.run(["bash", "-c", text], env=os.environ | variables, capture_output=True)
    assert done.stderr == b""
    return done.stdout.decode().removesuffix("\n")


PLACES = {
    "printf %s §": "{}",
    "printf %s a§b": "a{}b",
    'printf %s "<§>"': "<{}>",
    "printf %s '<§> $HOME'": "<{}> $HOME",
    'x=§; printf %s "$x"': "{}",
    'export x="§"; printenv x': "{}",
    'f() { local x=§; printf %s "$x"; }; f': "{}",
    'printf %s "$(printf %s §)"': "{}",
    'cat <<< "§"': "{}",
    "cat <<EOF\n<§> $((1 + 1))\nEOF": "<{}> 2",
    "cat <<'EOF'\n$HOME `x` \\n <§> §\nEOF": "$HOME `x` \\n <{0}> {0}",
    'cat <<-"EOF" | cat\n\t§\n\tEOF': "{}",
    "x=$(cat <<'EOF'\n§\nEOF\n); printf %s \"$x\"": "{}",
    "read -r -d '' x <<'EOF'\n§\nEOF\nprintf %s \"$x\"": "{}",
    '[ "§" = "§" ] && [[ -n § ]] && echo same # §': "same",
    'for x in "§"; do printf %s "$x"; done': "{}",
    'bash -c \'printf %s "$1"\' name "§"': "{}",
    'env A=1 printf %s "§"': "{}",
    'echo python "§"': "python {}",
    'for ((i = 0; i < 1; i++)); do printf %s "§"; done': "{}",
    'printf %s "$(for x in "§"; do printf %s "$x"; done)"': "{}",
    '[[ $(echo "§" | wc -l) -gt 0 ]] && echo some': "some",
    "python3 - \"§\" <<'EOF'\nimport sys; print(sys.argv[1])\nEOF": "{}",
}


@pytest.mark.parametrize("code", PLACES)
@pytest.mark.parametrize("value", ["v1.2", HOSTILE], ids=["plain", "hostile"])
def test_a_value_arrives_as_data(code, value, project):
    assert output(code, value) == PLACES[code].format(value)
    assert list(project.iterdir()) == []


@settings(max_examples=30)
@given(st.text("ab \t\n'\"\\$`(){}*;&|<>#!é", max_size=20))
def test_any_value_survives_quotes_and_heredocs(value):
    code = "printf '%s|' \"§\" '§'; cat <<'EOF'\n§|\nEOF"
    word = value.rstrip("\n")
    assert output(code, value) == f"{word}|{word}|{value}|"


def test_a_value_may_be_a_wrappers_own_argument():
    assert output("nice -n § echo ran", "5") == "ran"


def test_plain_words_stay_separate_words_and_never_a_command():
    assert output("for f in §; do echo $f.; done", "a.py b.py\nc.py\n") == "a.py.\nb.py.\nc.py."
    assert output("x=§\necho $x", "a exit") == "a exit"
    # The parser does not understand two heredocs for one command.
    assert output("x=§; echo $x; : <<A <<B\nA\nB", "a exit") == "a exit"


EVALUATED = [
    "echo $((§ + 0))",
    "(( § == 7 )) && echo 7",
    "[[ § -eq 7 ]] && echo 7",
    'a[§]=1; echo "${!a[@]}"',
    "declare -i n=§; echo $n",
    "let n=§; echo $n",
    'echo $(($(echo "§") + 0))',
    "for ((i = §; i < 8; i++)); do echo $i; done",
    'echo "${unset:-§}"',
    "awk 'BEGIN { print § }'",
    'python3 -c "print(§)"',
    "python3 - <<'EOF'\nprint(§)\nEOF",
    "#!/usr/bin/env python3\nprint(§)",
]


@pytest.mark.parametrize("code", EVALUATED)
def test_where_text_is_evaluated_only_plain_words_get_in(code):
    with pytest.raises(UserError, match="more than plain words"):
        output(code, HOSTILE)
    if "python" not in code:
        assert output(code, "7\n") == "7"


@pytest.mark.parametrize(
    "code",
    [
        "§",
        'true && "§" now',
        "echo $(§)",
        "env A=1 timeout 5 §",
        'eval "echo §"',
        "source §",
        'bash -c "echo §"',
        "find . -exec sh -ec 'echo §' ';'",
        "bash <<'EOF'\n§\nEOF",
        "cat <<'EOF' | sh\n§\nEOF",
        'echo "§" | bash',
        'bash <<< "§"',
        "${unset:-§}",
        "timeout -s KILL 5 §",
        "echo a | xargs -I {} §",
        "doas -u me §",
        "setsid stdbuf -o 0 §",
        "flock -w 5 lock §",
        "timeout --signal KILL 5 env -C sub A=1 §",
        "find . -exec § {} ';'",
        'source <(echo "§")',
        '$(echo "§")',
        "eval \"$(cat <<'EOF'\n§\nEOF\n)\"",
        '{ echo "§"; } | bash -euo pipefail',
        'python3 -c "§"',
        'sed "§" file',
        "#!/usr/bin/env §\ntrue",
    ],
)
def test_a_value_is_never_the_command(code, project):
    with pytest.raises(UserError, match="would run as a command"):
        output(code, "touch m")


def test_a_script_that_would_overflow_the_parser_takes_only_plain_words():
    script = ("cat <<" + "E" * 2000 + "\n", Slot("variable", "v"), "\n" + "E" * 2000)
    assert "\nword\n" in bind(script, lambda slot: "word")[0]
    with pytest.raises(UserError, match="plain words"):
        bind(script, lambda slot: "$(id)")
