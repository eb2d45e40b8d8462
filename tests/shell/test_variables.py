import os

from hypothesis import given, settings
from hypothesis import strategies as st

from devbuddy.shell.bash import Shell

PIECES = [b"\n", b"\\", b'"', b"'", b"$", b"`", b" ", b"\x1b", b"\x01", b"\x7f", b"\xe9", b"\t"]
PIECES += [b"a", b"7", "я".encode(), b"\ndeclare -x FORGED=1\n"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join))
def test_any_value_carries_over_exactly(value):
    shell = Shell()
    word = "$'" + "".join(f"\\x{byte:02x}" for byte in value) + "'"
    try:
        for command in (f"export A={word}; B=(x {word})", ":", 'export C="${B[1]}"'):
            assert shell.run(command, timeout=60, show=print).status == 0
    finally:
        shell.close()
    assert shell.environment["A"] == shell.environment["C"] == os.fsdecode(value)
    assert "FORGED" not in shell.environment
