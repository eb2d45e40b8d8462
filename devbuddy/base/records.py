"""Frozen dataclasses that are quick to define.

`dataclass` writes and compiles six methods for each class. With the dozens of classes that every
start needs, that would be the largest cost of a short task. Here four are shared code.
"""

from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from inspect import Parameter, Signature
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    """Like `@dataclass(frozen=True)`, for a class with no `__post_init__` and no `init=False`."""
    if hasattr(kind, "__post_init__"):
        raise TypeError(f"{kind.__name__} has a __post_init__, so it must be a plain dataclass")
    # Or `dataclass` would take its time to write one.
    kind.__doc__ = kind.__doc__ or kind.__name__
    dataclass(kind, frozen=True, init=False, repr=False, eq=False)
    if not all(each.init for each in fields(kind)):  # type: ignore[arg-type]
        raise TypeError(f"{kind.__name__} has an init=False, so it must be a plain dataclass")
    for name, method in _methods(kind).items():
        if name not in vars(kind):
            setattr(kind, name, method)
    return kind


def _signature(every: Iterable[Field[Any]]) -> Signature:
    """What `help` and a mock take the class's parameters from."""
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY)]
    for each in sorted(every, key=lambda each: bool(each.kw_only)):
        kind = Parameter.KEYWORD_ONLY if each.kw_only else Parameter.POSITIONAL_OR_KEYWORD
        default = each.default if each.default_factory is MISSING else ...
        default = Parameter.empty if default is MISSING else default
        parameters.append(Parameter(each.name, kind, default=default, annotation=each.type))
    return Signature(parameters)


def _methods(kind: Any) -> dict[str, Callable[..., object]]:
    every = fields(kind)
    positional = [each.name for each in every if not each.kw_only]
    compared = [each.name for each in every if each.compare]
    defaults = {each.name: each.default for each in every}
    unset = [each for each in every if each.default is MISSING]

    def init(self: object, /, *values: object, **named: object) -> None:
        given = dict(zip(positional, values, strict=False), **named)
        state = defaults | given
        if len(given) < len(values) + len(named) or len(state) > len(defaults):
            raise TypeError(f"{kind.__name__} takes only {', '.join(defaults)}, each once")
        for each in unset:
            if each.name not in given:
                if each.default_factory is MISSING:
                    raise TypeError(f"{kind.__name__} needs {each.name}")
                state[each.name] = each.default_factory()
        vars(self).update(state)

    def key(self: object) -> tuple[object, ...]:
        return tuple(map(vars(self).__getitem__, compared))

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    def hashed(self: object) -> int:
        return hash(key(self))

    def shown(self: object) -> str:
        pairs = (f"{each.name}={getattr(self, each.name)!r}" for each in every if each.repr)
        return f"{type(self).__qualname__}({', '.join(pairs)})"

    init.__signature__ = _signature(every)  # type: ignore[attr-defined]
    return {"__init__": init, "__eq__": equals, "__hash__": hashed, "__repr__": shown}
