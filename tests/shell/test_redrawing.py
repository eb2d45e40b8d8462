import pytest
from hypothesis import given
from hypothesis import strategies as st

from devbuddy.shell.output import Capture, readable


@pytest.mark.parametrize("frames", [300, 9000])
@pytest.mark.parametrize(
    "back",
    ["\x1b[2A", "\x1b[2F\x1b[J", "\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[G", "\x1bM\x1bM", "\x1b8"],
)
def test_only_the_last_frame_of_redrawn_lines_is_kept(back, frames):
    drawn = (f"\x1b[32mweb\x1b[0m {n} left\ndb {n} left\n" for n in range(frames, -1, -1))
    capture = Capture()
    capture.feed(f"start\n\x1b7{back.join(drawn)}error: no space\n".encode())
    assert capture.text(16_000) == "start\nweb 0 left\ndb 0 left\nerror: no space\n"


def test_one_line_among_several_can_be_redrawn():
    assert readable(b"a: 1\nb: 1\nc: 1\n\x1b[2A\x1b[4G2\x1b[2B\rend") == "a: 1\nb: 2\nc: 1\nend"


CODES = ["a", "\n", "\r", "\x1b7", "\x1b8", *(f"\x1b[{n}{c}" for n in ("", 99) for c in "ABCDGJK")]
CODES += ["\x1b[H", "\x1b[2J"]


@given(st.lists(st.sampled_from(CODES), max_size=30).map("".join))
def test_no_movement_fails_or_leaves_a_code(text):
    assert set(readable(text.encode())) <= set("a \n")


@pytest.mark.parametrize("clear", ["\x1b[H\x1b[2J\x1b[3J", "\x1b[2J\x1b[1;1H", "\x1bc", "\x1b[H"])
def test_a_cleared_screen_keeps_its_last_frame_and_what_came_before_the_first(clear):
    frames = "".join(f"{clear}web {n}\ndb {n}\n" for n in range(300))
    assert readable(f"warning: old\n{frames}".encode()) == "warning: old\nweb 299\ndb 299\n"
