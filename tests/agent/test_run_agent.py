import subprocess
import sys
from pathlib import Path

import pytest

import devbuddy
from devbuddy.fake_llm import FakeLLM, ScriptedLLM
from devbuddy.loop import build_prompt, run_agent


def test_the_prompt_has_observations_only_if_there_is_history():
    first = build_prompt("count", []).split("\n")
    assert first[0] == "Задача: count"
    assert len(first) == 2
    assert "ACT: <инструмент> <аргумент>" in first[1]
    assert "DONE: <ответ>" in first[1]
    later = build_prompt("count", ["a", "b"]).split("\n")
    assert later == [first[0], "Наблюдения:", "- a", "- b", first[1]]


def test_a_result_reaches_the_next_prompt_and_the_answer_is_stripped():
    llm = ScriptedLLM(["ACT: upper two words", "DONE:  finished \n", "unused"])
    assert run_agent(llm, {"upper": str.upper}, "shout") == "finished"
    assert llm.prompts[1] == build_prompt("shout", ["upper(two words) -> TWO WORDS"])
    assert llm.replies == ["unused"]


def test_an_unknown_tool_is_reported_and_the_loop_goes_on():
    llm = ScriptedLLM(["ACT: nope x", "DONE: ok"])
    assert run_agent(llm, {}, "t") == "ok"
    assert "- ошибка: неизвестный инструмент nope\n" in llm.prompts[1]


@pytest.mark.parametrize("reply", ["hello", "Let me look.\nACT: a b", ""])
def test_a_reply_with_neither_prefix_raises(reply):
    with pytest.raises(ValueError) as raised:
        run_agent(FakeLLM(reply), {}, "t")
    assert reply in str(raised.value)


@pytest.mark.parametrize("steps", [0, 1, 5, 9])
def test_it_asks_at_most_max_steps_times(steps):
    llm = FakeLLM("ACT: echo same")
    assert run_agent(llm, {"echo": str}, "t", max_steps=steps) == f"ЛИМИТ ШАГОВ ({steps})"
    assert len(llm.prompts) == steps


def test_a_tool_may_get_no_argument_and_may_raise():
    llm = ScriptedLLM(["ACT: number", "DONE: no"])
    assert run_agent(llm, {"number": int}, "t") == "no"
    assert "- number() -> error: ValueError" in llm.prompts[1]


def test_it_imports_with_only_the_package_folder_on_the_path(project):
    code = f"""
import sys; sys.path.insert(0, {str(Path(devbuddy.__file__).parent)!r})
from fake_llm import FakeLLM
from loop import run_agent
print(run_agent(FakeLLM("DONE: yes"), {{}}, "t"))"""
    done = subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("yes\n", "")
