"""What stands between a small model and a DONE that comes too soon."""

import pytest

from devbuddy.agent import prompts
from devbuddy.fake_llm import ScriptedLLM
from devbuddy.llm import examples, protocol
from devbuddy.loop import Agent
from devbuddy.tool import Observation

TOOLS = {
    "echo": str,
    "edit": lambda argument: Observation("edited", changed=True),
    "idle": lambda argument: Observation("nothing", changed=False),
}


def prompts_for(*replies, task="t", context_tokens=8192):
    llm = ScriptedLLM([*replies, replies[-1]])
    llm.context_tokens = context_tokens
    assert Agent(llm, TOOLS).run(task).status == "done"
    return llm.prompts


@pytest.mark.parametrize(
    ("tool", "context_tokens", "asked"),
    [("edit", 8192, True), ("echo", 8192, False), ("edit", 100_000, False)],
)
def test_a_change_comes_with_the_question_whether_it_fits_the_task(tool, context_tokens, asked):
    before, after = prompts_for(f"ACT: {tool} a", "DONE: ok", context_tokens=context_tokens)
    assert after.count(examples.CHECK) - before.count(examples.CHECK) == asked


def test_done_after_an_edit_that_changed_nothing_is_challenged_once():
    assert prompts.NOTHING_CHANGED in prompts_for("ACT: idle a", "DONE: Replaced.")[2]
    assert len(prompts_for("ACT: idle a", "ACT: edit a", "DONE: Replaced.")) == 3


@pytest.mark.parametrize(
    ("seen", "answer", "challenged"),
    [
        ("4 5 6", "The sum is 15.", True),
        ("137 a.txt", "有13行", True),
        ("1543", "1,543 in all.", False),
        ("4.8333", "About 4.83.", False),
        ("a b", "Two:\n1. a\n2. b", False),
        ("a.log", "a.log is over 30 days old.", False),
    ],
)
def test_a_number_that_no_result_shows_is_challenged_once(seen, answer, challenged):
    asked = prompts_for(f"ACT: echo {seen}", f"DONE: {answer}", task="Older than 30 days?")
    assert len(asked) == 2 + challenged
    assert ("No result above shows" in asked[-1]) is challenged


@pytest.mark.parametrize(
    ("task", "system", "shape"),
    [
        ("Add a licence line at the TOP of a.py", "Linux", "1i TEXT"),
        ("Добавь заголовок в начало a.md", "Linux", "1i TEXT"),
        ("Prepend // to every line of a.c", "Linux", "s/^/TEXT/"),
        ("Insert b after the line a in x", "Linux", "/OLD/a NEW"),
        ("Set the level in log.toml to 3", "macOS", "`cat`"),
        ("Add b to the end of x", "Linux", ""),
        ("What is at the top of x?", "Linux", ""),
        ("Prepend old_ to the file names", "Linux", ""),
        ("Add a licence line at the top of a.py", "macOS", ""),
    ],
)
def test_a_hint_comes_only_with_a_task_that_it_fits(monkeypatch, task, system, shape):
    monkeypatch.setattr("devbuddy.llm.prompts.system_name", lambda: system)
    _, found, hint = prompts_for("DONE: ok", task=task)[0].partition("Hint: ")
    assert bool(found) == bool(shape) and shape in hint


def test_the_examples_keep_to_the_protocol():
    assert all(protocol.parse(reply).kept == reply for reply in examples.TURNS[1::2])
