"""The process that renders templates: a JSON request on each line of stdin, an answer on stdout.

Jinja's sandbox keeps a template away from Python. It does not bound time or memory (`9**9**9`
is enough), so rendering has a process of its own, which the kernel stops at its limits.
"""

import json
import resource
import signal
import sys
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from devbuddy.workflow.parsing import marks
from devbuddy.workflow.parsing.directives import RUN_NAMES, Pass

CPU_SECONDS = 2
MEMORY_BYTES = 512 * 2**20
OUTPUT_CHARACTERS = 2_000_000

_JINJA = SandboxedEnvironment(
    extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols", "jinja2.ext.debug"],
    keep_trailing_newline=True,
    optimized=False,
)


class _Rewriter(NodeTransformer):
    """Sends every `{{ ... }}` through the pass, and marks each line of text with its number."""

    def __init__(self, tree: nodes.Template) -> None:
        self._macros = {macro.name for macro in tree.find_all(nodes.Macro)}
        self._sites = 0
        self._capturing = 0

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        # A template may compare or trim what it captures, so that text gets no line marks.
        captures = isinstance(node, nodes.Macro | nodes.AssignBlock | nodes.CallBlock)
        self._capturing += captures
        node = super().generic_visit(node)
        self._capturing -= captures
        return node

    def visit_FilterBlock(self, node: nodes.FilterBlock) -> list[nodes.Node]:  # noqa: N802
        capture = nodes.AssignBlock(nodes.Name("_filtered", "store"), None, node.body)
        first = node.filter
        while isinstance(first.node, nodes.Filter):
            first = first.node
        first.node = nodes.Name("_filtered", "load")
        output = nodes.Output([node.filter])
        return [self.visit(part.set_lineno(node.lineno)) for part in (capture, output)]

    def visit_Output(self, node: nodes.Output) -> nodes.Output:  # noqa: N802
        node.nodes = [self._rewrite(child) for child in node.nodes]
        return node

    def _rewrite(self, node: nodes.Expr) -> nodes.Expr:
        if isinstance(node, nodes.TemplateData):
            if not self._capturing:
                *rows, last = node.data.split("\n")
                ends = (f"{row}{marks.line(n)}\n" for n, row in enumerate(rows, node.lineno))
                node.data = "".join(ends) + last
            return node
        if isinstance(node, nodes.Call) and getattr(node.node, "name", None) in self._macros:
            # What a macro prints has been through the pass already.
            return node
        self._sites += 1
        if isinstance(node, nodes.Call) and len(node.args) == 1 and not node.kwargs:
            directive = getattr(node.node, "attr", None) or getattr(node.node, "name", None)
            if directive == "task_variable":
                node = _call("_slot", node.lineno, nodes.Const("variable"), node.args[0])
            elif directive == "goto" and isinstance(node.args[0], nodes.Const):
                node = _call("_slot", node.lineno, nodes.Const("goto"), node.args[0])
        place = nodes.Const(self._sites), nodes.Const(node.lineno)
        return _call("_output", node.lineno, *place, node)


def _call(name: str, line: int, *arguments: nodes.Expr) -> nodes.Call:
    call = nodes.Call(nodes.Name(name, "load"), list(arguments), [], None, None)
    call.set_lineno(line)
    return call


def _render(template: Template, rendering: Pass) -> str:
    pieces = []
    size = 0
    for piece in template.generate(rendering.names()):
        pieces.append(piece)
        if (size := size + len(piece)) > OUTPUT_CHARACTERS:
            raise MemoryError
    return "".join(pieces)


@lru_cache(maxsize=8)
def _first_pass(text: str, path: str, root: str) -> tuple[Template, Pass, str]:
    tree = _JINJA.parse(text)
    first = Pass(path, root)
    first.reads_values = any(name.name in RUN_NAMES for name in tree.find_all(nodes.Name))
    template = _JINJA.from_string(_Rewriter(tree).visit(tree).set_environment(_JINJA))
    return template, first, _render(template, first)


def _answer(text: str, path: str, root: str, run: dict[str, Any] | None) -> dict[str, Any]:
    try:
        template, rendering, rendered = _first_pass(text, path, root)
        if run is not None:
            rendering = rendering.with_values(**run)
            rendered = _render(template, rendering)
    except Exception as error:
        return {"problems": [_explain(error)]}
    return {
        "text": rendered,
        "slots": rendering.slots,
        "problems": rendering.problems(),
        "reads_values": rendering.reads_values,
    }


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, TemplateSyntaxError):
        advice = "Mend it, or put {% raw %} and {% endraw %} around text that is no template."
        return error.lineno, f"Bad template: {str(error.message).rstrip('.')}. {advice}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno or 1 for frame in frames if frame.filename == "<template>"]
    cause = "it makes too much text" if isinstance(error, MemoryError) else str(error)[:300]
    return (lines or [1])[-1], f"The template failed: {cause.rstrip('.')}. Mend or simplify it."


def _serve() -> None:
    # macOS may refuse this limit; the one on time still holds there.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for request in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS + len(request) / 50_000)
        print(json.dumps(_answer(**json.loads(request))), flush=True)


if __name__ == "__main__":
    _serve()
