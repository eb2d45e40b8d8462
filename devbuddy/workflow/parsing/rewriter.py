"""Changing a parsed template, so that all that it prints can be told apart from captured data."""

from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from devbuddy.workflow.parsing import marks


class Rewriter(NodeTransformer):
    """A transformer that sends every `{{ ... }}` through the pass, and numbers each line of text.

    `name` is that of an included template, whose lines are not the workflow's.
    """

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._sites = 0
        self._capturing = 0

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport):
            # The pass reaches another file by way of the context.
            node.with_context = True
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
            if not (self._capturing or self._name):
                *rows, last = node.data.split("\n")
                ends = (f"{row}{marks.line(n)}\n" for n, row in enumerate(rows, node.lineno))
                node.data = "".join(ends) + last
            return node
        self._sites += 1
        match directive(node):
            case "task_variable", argument:
                node = _call("_slot", node.lineno, nodes.Const("variable"), argument)
            case "goto", nodes.Const() as argument:
                node = _call("_slot", node.lineno, nodes.Const("goto"), argument)
        place = map(nodes.Const, (self._name, self._sites, node.lineno))
        return _call("_output", node.lineno, *place, node)


def directive(node: nodes.Node) -> tuple[str | None, nodes.Expr] | None:
    """The name and the argument of a call that has just one."""
    if isinstance(node, nodes.Call) and len(node.args) == 1 and not node.kwargs:
        return getattr(node.node, "attr", None) or getattr(node.node, "name", None), node.args[0]
    return None


def _call(name: str, line: int, *arguments: nodes.Expr) -> nodes.Call:
    call = nodes.Call(nodes.Name(name, "load"), list(arguments), [], None, None)
    call.set_lineno(line)
    return call
