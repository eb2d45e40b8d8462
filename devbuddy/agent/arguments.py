"""Checking a native call's arguments against its tool's schema.

It knows the keywords that our own tools use, and lets all others pass. What can mean only one
thing, such as "10" for a number or null for nothing, is taken as meant: a refusal costs a request.
"""

import json
from contextlib import suppress
from typing import Any

from devbuddy.llm.wire import quote
from devbuddy.tool import Arguments, MalformedError, Schema, Tool

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def checked(arguments: Arguments, tool: Tool) -> Arguments:
    """The arguments as the tool may rely on them. Raises MalformedError."""
    return arguments if tool.foreign else _object(dict(arguments), tool.parameters, "")


def _object(given: dict[str, Any], schema: Schema, place: str) -> dict[str, Any]:
    known, required = schema.get("properties") or {}, schema.get("required") or ()
    given = {name: value for name, value in given.items() if value is not None or name in required}
    unknown = [name for name in given if name not in known]
    if unknown and schema.get("additionalProperties") is False:
        raise MalformedError(f"there is no `{place}{unknown[0]}`; it takes {', '.join(known)}")
    if missing := [name for name in required if name not in given]:
        raise MalformedError(f"`{place}{missing[0]}` is missing")
    return {name: _value(value, known.get(name), place + name) for name, value in given.items()}


def _value(value: Any, schema: object, name: str) -> Any:
    if not isinstance(schema, dict) or not isinstance(kind := schema.get("type"), str):
        return value
    if isinstance(value, str) and kind != "string":
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if kind == "array" and isinstance(value, dict):
        value = [value]
    if kind in _TYPES and type(value) not in _TYPES[kind]:
        raise MalformedError(f"`{name}` must be of type {kind}, not {quote(json.dumps(value), 80)}")
    if value not in schema.get("enum", [value]):
        raise MalformedError(f"`{name}` must be one of {', '.join(map(str, schema['enum']))}")
    if kind in ("integer", "number") and value < schema.get("minimum", value):
        raise MalformedError(f"`{name}` must be {schema['minimum']} or more")
    if kind == "array":
        return [_value(item, schema.get("items"), f"{name}[{n}]") for n, item in enumerate(value)]
    return _object(value, schema, f"{name}.") if kind == "object" else value
