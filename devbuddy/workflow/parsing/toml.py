"""TOML as Donna reads it, which is version 1.1: an inline table may span lines."""

import tomllib
from typing import Any


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # It knows the newer version, but is slow to load and to parse.
        import tomlkit.exceptions

        try:
            return tomlkit.parse(text).unwrap()
        except (ValueError, tomlkit.exceptions.TOMLKitError):
            raise error from None
