"""A workflow as a Mermaid flowchart."""

import re

from devbuddy.workflow.model import State, Workflow

_SHAPES = {"run_script": "[{}]", "request_action": "[/{}/]", "output": "({})", "finish": "([{}])"}


def mermaid(workflow: Workflow) -> str:
    # An id such as `end` is a keyword to Mermaid, so nodes are numbered.
    states = [state for state in workflow.states.values() if state.kind != "text"]
    nodes = {state.id: f"s{number}" for number, state in enumerate(states)}
    lines = [nodes[s.id] + _SHAPES.get(s.kind, "(({}))").format(_label(s)) for s in states]
    for state in states:
        for target, when in dict.fromkeys((route.target, route.when) for route in state.routes):
            arrow = "-->" if when in ("", "success") else "-.->"
            label = f'|"{_escaped(when)}"|' if when else ""
            if target in nodes:
                lines.append(f"{nodes[state.id]} {arrow}{label} {nodes[target]}")
    return "\n    ".join(["flowchart TD", *lines])


def _label(state: State) -> str:
    name = "start" if state.kind == "workflow" else state.title if " " in state.id else state.id
    note = " (check)" if state.check else " (failure)" if state.outcome == "failure" else ""
    return f'"{_escaped(name)}{note}"'


def _escaped(text: str) -> str:
    return re.sub(r"[^\w .-]", lambda found: f"#{ord(found[0])};", text)
