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
    "run": lambda argument: Observation(f"exit 0\n{argument}", found=argument),
    "fail": lambda argument: Observation(argument, failed=True),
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
        ("70000 a", "It has 70KB.", False),
        ("a b", "Two:\n1. a\n2. b", False),
        ("a.log", "a.log is over 30 days old.", False),
    ],
)
def test_a_number_that_no_result_shows_is_challenged_once(seen, answer, challenged):
    asked = prompts_for(f"ACT: echo {seen}", f"DONE: {answer}", task="Older than 30 days?")
    assert len(asked) == 2 + challenged
    assert ("No result above shows" in asked[-1]) is challenged


@pytest.mark.parametrize(
    ("task", "steps", "note"),
    [
        ("How many lines are in a.txt?", [], prompts.NOTHING_RAN),
        ("What did Ada write?", ["run all"], prompts.unused("Ada")),
    ],
)
def test_an_answer_that_comes_too_soon_is_sent_back_once(task, steps, note):
    replies = [*(f"ACT: {step}" for step in steps), "DONE: I could not."]
    asked = prompts_for(*replies, task=task)
    assert len(asked) == len(replies) + 1
    assert asked[-1].count(note) == 1
    assert len(prompts_for(*replies, task=task, context_tokens=100_000)) == len(replies)


@pytest.mark.parametrize(
    ("task", "steps"),
    [
        ("Thanks!", []),
        ("Delete the old logs", ["edit a", "run"]),
        ("Delete node_modules", ["echo unseen by undo"]),
        ("Go to src", ["run"]),
        ("What did Ada write?", ["run --author=ada"]),
    ],
)
def test_an_answer_that_follows_the_work_stands(task, steps):
    assert len(prompts_for(*(f"ACT: {s}" for s in steps), "DONE: ok", task=task)) == len(steps) + 1


@pytest.mark.parametrize(
    ("task", "action", "answer", "status", "reason"),
    [
        ("Delete the old logs", "run a", "Deleted.", "stuck", "No file has changed."),
        ("Please delete a", "run a", "Deleted.", "stuck", "No file has changed."),
        ("t", "edit a", "Now this:\nACT: edit b", "stuck", "That answer ends in an action."),
        ("Which file has it?", "run", "None.", "done", "found nothing"),
        ("How many have it?", "run 0", "0", "done", "found nothing"),
        ("t", "idle a", "Replaced.", "done", "The last edit changed nothing."),
    ],
)
def test_the_user_is_told_when_the_model_insists(task, action, answer, status, reason):
    llm = ScriptedLLM([f"ACT: {action}", *[f"DONE: {answer}"] * 2])
    llm.context_tokens = 8192
    end = Agent(llm, TOOLS).run(task)
    assert end.status == status
    assert reason in end.reason


def small(*replies):
    llm = ScriptedLLM(list(replies))
    llm.context_tokens = 8192
    return llm


def test_a_plan_needs_no_change_and_no_command(open_session):
    session = open_session(approve="plan")
    for steps in ([], ["ACT: bash ls"]):
        session.agent.requester.model = small(*steps, "DONE: The plan.")
        end = session.run_task("Delete the old logs")
        assert (end.status, end.answer, end.reason) == ("done", "The plan.", "")


def test_a_task_that_the_user_has_corrected_is_not_held_to_its_wording():
    def look(argument):
        agent.inbox.put("No, only list those over 7 days old.")
        return Observation("a.log", found="a.log")

    agent = Agent(small("ACT: look", "DONE: a.log is over 7 days old."), {"look": look})
    end = agent.run("Delete the logs of Ada")
    assert (end.status, end.reason) == ("done", "")


@pytest.mark.parametrize(
    "task", ["Explain changes to a", "Find copies of a", "Don't delete, just list", "Any changes?"]
)
def test_a_task_that_only_mentions_a_change_needs_none(task):
    assert len(prompts_for("ACT: run a", "DONE: a", task=task)) == 2


def test_a_known_error_is_explained():
    asked = prompts_for("ACT: fail sed: unknown option to `s'", "ACT: edit a", "DONE: ok")
    assert "s|OLD|NEW|g." in asked[1]


@pytest.mark.parametrize(
    ("action", "context_tokens", "ran"),
    [("ls -l", 8192, ["ls -l"]), ("ls -l", 100_000, []), ("no_such_tool x", 8192, [])],
)
def test_a_bare_command_of_a_small_model_goes_to_bash(action, context_tokens, ran):
    llm, commands = ScriptedLLM([f"ACT: {action}", *["DONE: I could not."] * 2]), []
    llm.context_tokens = context_tokens
    Agent(llm, {"bash": lambda command: commands.append(command) or "ok"}).run("t")
    assert commands == ran


def test_the_examples_keep_to_the_protocol():
    assert all(protocol.parse(reply).kept == reply for reply in examples.TURNS[1::2])
