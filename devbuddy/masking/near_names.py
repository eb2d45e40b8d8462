"""Random values that follow a secret's name in some other way than a plain assignment."""

import re

from devbuddy.masking.placeholders import Hide
from devbuddy.masking.secret_names import names_any_key, names_secret
from devbuddy.masking.secret_values import could_be_secret, looks_random

_VALUE = r"""(?<![\w+/.-])[\w+/-]{20,400}+={0,2}+(?=["'`\s;<]|\\"|\Z)"""
_OPEN = r"""\s{0,40}+[bru]?\\?["'`]"""
_CLOSE = r"""(?:\\?["'])?"""
_SIGN = r"(?::=|=>|[=:])"
_LINKS = (
    # Wrapped, or on the next line: `= []byte("…")`, `= (\n "…"`.
    rf"{_CLOSE}\]? ?{_SIGN}\s{{0,40}}(?:(?:new )?[\w.:\[\]]{{0,40}}\()?{_OPEN}",
    # A fallback: `env.TOKEN || "…"`.
    rf"{_CLOSE}[\])]? ?(?:\|\||\?\?|\?:|or){_OPEN}",
    # The next argument, or the other half of a pair: `"key": "token", "value": "…"`.
    rf"""\\?["'],?\s{{0,40}}(?:["']?value["']? ?[:=])?{_OPEN}""",
    # An argument, after any user's name: `setPassword("…")`, `auth=("me", "…")`.
    rf"""(?: ?= ?)?\((?:{_OPEN}[\w.@-]{{0,80}}["'],)?{_OPEN}""",
    # Unquoted, after a name that is not enough alone: `routing_key: …`.
    r" ?[=:] ?",
    # The text of an element: `<string name="token">…`, `<key>TOKEN</key><string>…`.
    r"""(?:"?>|</key>\s{0,40}<string>)""",
    # A word of a command or of a server's settings.
    r"""[ \t]{1,20}["']?""",
)
_NAME_BEFORE = rf"(?<![\w.-])([\w.-]{{3,80}}+)(?=(?:{'|'.join(_LINKS)})\Z)"
_HINT = r"(?i)key|token|secret|pass|auth|credential|salt"
_REACH = 300
# What a diff, grep or `cat -n` puts between a name and its value on the next line.
_OLD_LINES = r"(?:\n-.*+)++(?=\n\+)"
_LINE_PREFIX = r"\n(?:[\w./-]{1,200}?[:-]\d+[:-]|[\w./-]{1,200}:(?=\s\s)|[+-]| *\d+[:\t])"
# The private parts of a JSON web key.
_WEB_KEY = r'("(?:[dpqk]|d[pq]|qi)": ?")([\w-]{20,})'


def mask_near_names(text: str, hide: Hide) -> str:
    def judged(found: re.Match[str]) -> str:
        value, before = found[0], text[max(found.start() - _REACH, 0) : found.start()]
        if not (re.search(_HINT, before) and _is_solid(value)):
            return value
        before = re.sub(_LINE_PREFIX, "\n", re.sub(_OLD_LINES, "", before))
        return hide(value) if any(map(_may_name_one, re.findall(_NAME_BEFORE, before))) else value

    text = re.sub(_VALUE, judged, text)
    return re.sub(_WEB_KEY, lambda m: m[1] + hide(m[2]), text) if '"kty"' in text else text


def _may_name_one(name: str) -> bool:
    return names_secret(name) or names_any_key(name)


def _is_solid(value: str) -> bool:
    """Random throughout, and so no path or long name that has a random part."""
    is_named = re.search(r"(?:^|[/_-])[A-Za-z][a-z]{2,}[/_-][A-Za-z][a-z]{2,}[/_-]", value)
    in_words = re.fullmatch(r"(?:[A-Z]?[a-z]{2,12}+|[A-Z]{2,9}+|\d{1,4}+|[_/-]){1,4}", value)
    in_words = in_words or re.search(r"Key|Token|Secret|Password|Credential", value)
    return not (is_named or in_words) and could_be_secret(value) and looks_random(value)
