"""All that docs/library.md named in release 0.1.0."""

import inspect
import sys
import textwrap

import pytest

from devbuddy import events
from devbuddy.consent.request import Allow, Deny
from devbuddy.fake_llm import FakeLLM, ScriptedLLM
from devbuddy.llm import ModelError
from devbuddy.llm_gemini import GeminiLLM
from devbuddy.llm_local import LocalLLM
from devbuddy.llm_openai import OpenAILLM
from devbuddy.loop import Agent, build_prompt, run_agent
from devbuddy.tools_bash import BashTool
from tests.release.promises import EVENTS
from tests.release.stored import MODEL
from tests.support import openai_server
from tests.support.gemini_server import KEY, GeminiServer, failure
from tests.support.window import Window

pytestmark = pytest.mark.usefixtures("project")
SHOUT = {"shout": str.upper}


class Weather:
    usage = "ACT: weather CITY gives the forecast"

    def __call__(self, city):
        return f"sleet in {city}"


@pytest.mark.parametrize(
    ("function", "positional", "keywords"),
    [
        (run_agent, "llm tools task max_steps", ""),
        (build_prompt, "task history", ""),
        (Agent, "model tools", "emit max_steps"),
        (Agent.run, "self task", ""),
        (GeminiLLM, "model", "api_key base_url tools"),
        (OpenAILLM, "model", "base_url api_key tools"),
        (LocalLLM, "source", "tools"),
        (ScriptedLLM, "replies", ""),
        (FakeLLM, "reply", ""),
        (BashTool, "approve", "timeout"),
        (Deny, "reason", ""),
    ],
)
def test_arguments_keep_their_names_and_places(function, positional, keywords):
    signature, names = inspect.signature(function), positional.split()
    assert list(signature.parameters)[: len(names)] == names
    signature.bind(*names, **dict.fromkeys(keywords.split()))
    signature.bind(**dict.fromkeys(names + keywords.split()))


def test_run_agent_asks_with_the_task_and_the_history():
    llm = ScriptedLLM(["ACT: shout hi there", "ACT: fly away", "DONE:  loud \n", "spare"])
    assert run_agent(llm, SHOUT, "Shout") == "loud"
    history = ["shout(hi there) -> HI THERE", "ошибка: неизвестный инструмент fly"]
    assert llm.prompts == [build_prompt("Shout", history[:count]) for count in range(3)]
    assert all(text in llm.prompts[-1] for text in ["Shout", *history])
    assert llm.replies == ["spare"]


def test_run_agent_takes_any_object_with_ask_and_reports_a_tools_exception():
    class Asker:
        def ask(self, prompt):
            return "DONE: seen" if "invalid literal" in prompt else "ACT: number x"

    assert run_agent(Asker(), {"number": int}, "Count") == "seen"


def test_run_agent_refuses_a_reply_with_neither_prefix():
    with pytest.raises(ValueError, match="just chatting"):
        run_agent(FakeLLM("just chatting"), {}, "Talk")


def test_run_agent_runs_out_of_steps():
    llm = ScriptedLLM(["ACT: shout a"] * 6)
    assert run_agent(llm, SHOUT, "Shout") == "ЛИМИТ ШАГОВ (5)"
    assert len(llm.prompts) == 5
    assert run_agent(FakeLLM("ACT: shout a"), SHOUT, "Shout", max_steps=2) == "ЛИМИТ ШАГОВ (2)"


def test_agent_emits_events_and_remembers():
    model, seen = ScriptedLLM(["ACT: shout hello", "DONE: It is loud.", "DONE: Yes."]), []
    agent = Agent(model, SHOUT, emit=seen.append)
    end = agent.run("Shout a greeting")
    assert isinstance(end, events.TaskEnded)
    assert (end.status, end.answer, end.reason, seen[-1]) == ("done", "It is loud.", "", end)
    (observed,) = (event for event in seen if isinstance(event, events.Observed))
    assert (observed.tool, observed.argument, observed.text) == ("shout", "hello", "HELLO")
    assert agent.run("Sure?").answer == "Yes."
    assert all(text in model.prompts[-1] for text in ("Shout a greeting", "HELLO", "It is loud."))


def test_agent_repairs_a_reply_and_keeps_to_its_steps():
    assert Agent(ScriptedLLM(["ACT:", "DONE: mended"]), SHOUT).run("Go").answer == "mended"
    assert Agent(FakeLLM("ACT:"), SHOUT).run("Go").status == "malformed"
    assert Agent(FakeLLM("ACT: shout a"), SHOUT, max_steps=1).run("Go").status == "limit"
    assert Agent(FakeLLM("ACT: shout a"), SHOUT).run("Go").status == "stuck"


def test_agent_takes_a_model_that_only_streams_text():
    asked = []

    class Own:
        name = "own"
        context_tokens = 200_000

        def stream(self, system, messages):
            asked.append((system, [(message.role, message.text) for message in messages]))
            yield from ("ACT: wea", "ther Oslo") if len(asked) == 1 else ("DONE: ", "Cold.")

    seen = []
    assert Agent(Own(), {"weather": Weather()}, emit=seen.append).run("Forecast").answer == "Cold."
    system, messages = asked[-1]
    assert Weather.usage in system
    assert [role for role, _ in messages[-3:]] == ["user", "model", "user"]
    for word, (_, text) in zip(("Forecast", "Oslo", "sleet in Oslo"), messages[-3:], strict=True):
        assert word in text
    assert {event.model for event in seen if isinstance(event, events.Requested)} == {"own"}


def test_gemini_takes_its_key_and_address_from_the_environment(gemini):
    gemini.say("DONE: hello", failure(400))
    assert run_agent(GeminiLLM(), {}, "Greet") == "hello"
    assert "bash" in gemini.everything()
    with pytest.raises(ModelError):
        run_agent(GeminiLLM(), {}, "Greet")


def test_gemini_takes_a_model_a_key_an_address_and_tools():
    tools = {"weather": Weather()}
    with GeminiServer("ACT: weather Oslo", "DONE: Cold.", "DONE: Again.") as server:
        llm = GeminiLLM(MODEL, api_key=KEY, base_url=server.url, tools=tools)
        assert run_agent(llm, tools, "Forecast") == "Cold."
        assert Weather.usage in server.everything()
        assert "sleet in Oslo" in server.everything()
        assert Agent(llm, tools).run("Once more").answer == "Again."
    assert MODEL in server.seen[0][0]


def test_openai_takes_a_model_a_key_an_address_and_tools():
    with openai_server.scripted(openai_server.says("DONE: ", "Cold.")) as server:
        llm = OpenAILLM("own", base_url=server.url, api_key=KEY, tools={"weather": Weather()})
        assert run_agent(llm, {}, "Forecast") == "Cold."
    (seen,) = server.seen
    assert (seen.body["model"], seen.headers["authorization"]) == ("own", f"Bearer {KEY}")
    assert Weather.usage in str(seen.body)


def test_a_local_model_downloads_nothing_before_its_first_use(home):
    assert callable(LocalLLM("owner/model", tools=SHOUT).ask)
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_approve_replaces_the_question(project):
    requests, answers = [], [Allow(), Deny("not on Sundays"), Deny()]

    def approve(request):
        requests.append(request)
        return answers.pop(0)

    commands = ["touch yes; echo $((6 * 7))", "touch no", "touch never"]
    llm = ScriptedLLM([*(f"ACT: bash {command}" for command in commands), "DONE: unreached"])
    answer = run_agent(llm, {"bash": BashTool(approve)}, "Touch")
    assert isinstance(answer, str) and answer
    assert llm.replies == ["DONE: unreached"]
    assert [request.text for request in requests] == commands
    assert all(isinstance(request.label, str) for request in requests)
    assert "42" in llm.prompts[1]
    assert "not on Sundays" in llm.prompts[2]
    assert [path.name for path in project.iterdir()] == ["yes"]


def test_bash_tool_stops_a_command_at_its_timeout(project):
    llm = ScriptedLLM(["ACT: bash sleep 20; touch late", "DONE: slow"])
    assert run_agent(llm, {"bash": BashTool(lambda _: Allow(), timeout=0.2)}, "Wait") == "slow"
    assert not (project / "late").exists()


def program(source):
    return Window(program=[sys.executable, "-c", textwrap.dedent(source)])


def test_bash_tool_asks_on_the_terminal(project):
    source = """
        from devbuddy.fake_llm import ScriptedLLM
        from devbuddy.loop import run_agent
        from devbuddy.tools_bash import BashTool

        llm = ScriptedLLM(["ACT: bash touch made", "DONE: all made"])
        print(run_agent(llm, {"bash": BashTool()}, "Make"))
    """
    with program(source) as window:
        window.wait_for("touch made")
        assert not (project / "made").exists()
        window.answer("[y]es", "y")
        assert window.wait_for_exit() == 0
    assert "all made" in window.text
    assert (project / "made").exists()


def test_chat_takes_a_banner_commands_and_flags(gemini, project, home):
    source = f"""
        from devbuddy.cli import chat
        from devbuddy.commands.registry import Command

        def explain(window, argument):
            window.screen.line("Asking about ", argument)
            window.submit(f"Explain {{argument}} in two sentences")

        chat(
            banner="Shop helper", commands=[Command("explain", "Explain a file", explain)],
            model="{MODEL}", approve="all", max_steps=10, max_tokens=9000, timeout=30, no_save=True,
        )
        print("back in the caller")
    """
    gemini.say("ACT: bash touch unasked", "DONE: It holds the cart.")
    with program(source) as window:
        window.wait_for("Shop helper")
        window.send("/explain cart.py")
        window.wait_for("Asking about cart.py")
        window.wait_for("It holds the cart.")
        window.send("/quit")
        assert window.wait_for_exit() == 0
    assert "back in the caller" in window.text
    assert "Explain cart.py in two sentences" in gemini.everything()
    assert MODEL in gemini.seen[0][0]
    assert (project / "unasked").exists()
    assert not [f for f in home.rglob("*") if f.is_file() and b"cart.py" in f.read_bytes()]


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_class_keeps_its_fields_and_their_order(name):
    kind = getattr(events, name.title().replace("_", ""))
    values = {field: f"the {field}" for field in EVENTS[name]}
    event = kind(*values.values())
    assert {field: getattr(event, field) for field in values} == values
    assert event == kind(**values)
    assert kind.__match_args__[: len(values)] == tuple(values)
    assert (event.aside, kind(**values, aside=True).aside) == (False, True)
