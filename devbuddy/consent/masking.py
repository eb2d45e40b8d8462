"""Taking secrets out of text before it is sent or saved.

Patterns are kept as text, so that importing this module compiles nothing. Every repeat in them is
bounded or cannot be re-entered, which keeps the time linear.
"""

import re
from collections.abc import Mapping

from devbuddy.consent.secret_names import is_secret_value, looks_random, names_secret

PLACEHOLDER = "[masked-secret]"

# Hiding these wherever they appear would hide ordinary words.
_DEFAULTS = {"password", "postgres", "secret", "example", "default", "ollama", "unused", "testing"}
_SHORTEST = 6

_TOKEN_SHAPES = (
    r"(?a)\b(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}|AQ\.[\w-]{40,}|GOCSPX-[\w-]{20,}"  # Google
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|glpat-[\w-]{20,}"
    r"|sk-(?:proj|ant|or|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}"  # OpenAI, Anthropic
    r"|(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"  # Stripe
    r"|(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|A[KS]IA[A-Z0-9]{16}\b"  # Slack, AWS
    r"|(?:hf|npm|gsk|dop_v1|shpat)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}|pypi-AgE[\w-]{30,}"
    r"|SG\.[\w-]{22}\.[\w-]{40,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}|\d{8,10}:AA[\w-]{33}"
    r"|(?<!-)eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"  # JSON web tokens
)
_URL_PASSWORD = r"""(://[^\s:/@"']{0,200}+:)([^\s/"']{1,200})(?=@)"""
# In each, the first group stays and the second is the secret.
_IN_CONTEXT = (
    _URL_PASSWORD,
    r"""(uthorization["']?\]?[ \t]?[:=,][ \t]{0,9}["']?(?i:bearer|basic|token|bot|apikey) )"""
    r"([\w.~+/=:-]{4,})",
    r"(uthorization: )([\w~+/=-]{20,})",
    r"(Bearer )(?=[\w.~+/-]{0,40}\d)([\w.~+/=-]{16,})",
    r"(hooks\.slack\.com/services/)([\w/]{20,})",
    r"""(curl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,80}:)([^\s"']+)""",
    r"(--(?:password|token|api-key) )(?=[\w-]{0,40}\d)([\w.~+/=-]{6,})",
)
# The end of a name that may be a secret's, a type if there is one, and the sign of assignment.
_ASSIGNED = (
    r"(?ai)((?:key|token|secret|pass|pw|credential|auth|_pat)[\w-]{0,40}+)(?:\\?[\"']\]?)?"
    r"(?:: ?(?:str|string|bytes|Final)(?= ?=))?([ \t]{0,40}+(?::=|=>|=(?![=~])|:(?!:))[ \t]{0,40}+)"
)
_QUOTED = r'''[bru]?(?:"""|\'\'\'|\\"|["'])'''
_KEY_EDGE = r"(-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)"
_LONGEST_VALUE = 8192


def has_placeholder(text: str) -> bool:
    return PLACEHOLDER in text


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # Longest first, as one may hold another. Replaced whole, as other threads read it.
        self._known: tuple[str, ...] = ()
        self.learn_environment(environment)

    def learn(self, secret: str) -> None:
        """Mask this value wherever it appears from now on."""
        secret = secret.strip()
        if len(secret) >= _SHORTEST and secret.lower() not in _DEFAULTS:
            self._known = tuple(sorted({*self._known, secret}, key=lambda s: (-len(s), s)))

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if names_secret(name) and is_secret_value(name, value):
                self.learn(value)
            elif "@" in value and (address := re.search(_URL_PASSWORD, value)):
                self.learn(address[2])

    def mask(self, text: str) -> str:
        text = _mask_private_keys(text)
        text = re.sub(_TOKEN_SHAPES, PLACEHOLDER, text)
        for secret in self._known:
            if secret in text:
                pieces = text.split(PLACEHOLDER)
                text = PLACEHOLDER.join(piece.replace(secret, PLACEHOLDER) for piece in pieces)
        for pattern in _IN_CONTEXT:
            text = re.sub(pattern, _mask_second_group, text)
        return _mask_assignments(text)


def _mask_second_group(found: re.Match[str]) -> str:
    return found[1] + PLACEHOLDER if is_secret_value("secret", found[2]) else found[0]


def _mask_assignments(text: str) -> str:
    kept: list[str] = []
    position = 0
    for found in re.finditer(_ASSIGNED, text):
        if found.start() < position:
            continue
        before = text[max(found.start() - 60, 0) : found.start()]
        name = re.split(r"[^\w.-]", before)[-1] + found[1]
        if names_secret(name) and (span := _secret_span(text, found.end(), name, found[2])):
            kept += text[position : span[0]], PLACEHOLDER
            position = span[1]
    return "".join(kept) + text[position:]


def _secret_span(text: str, start: int, name: str, sign: str) -> tuple[int, int] | None:
    """Where the value that begins at `start` is, if it is a secret and not code."""
    if quote := re.compile(_QUOTED).match(text, start):
        start, mark = quote.end(), re.escape(quote[0].lstrip("bru"))
        if text[start - len(quote[0]) - len(sign) - len(name) - 1 :][:1] == quote[0] and (
            text[start - len(quote[0]) - len(sign) - 1] not in "\"'"
        ):
            return None  # This quote closes a string, as in input("Password: ").
        pattern = rf"(?:(?!{mark})(?:\\.|.)){{1,{_LONGEST_VALUE}}}"
    elif name.isupper() and sign == "=":
        pattern = r"""[^\s"'`]+?(?=[;,]?(?:[\s"'`]|\\n|$))"""
    else:
        pattern = r"""[^\s"'`,;&]+"""
    found = re.compile(pattern).match(text, start, start + _LONGEST_VALUE)
    if not found or found[0] == PLACEHOLDER or not is_secret_value(name, found[0]):
        return None
    if not quote and _is_code(name, sign, found[0], text[found.end() : found.end() + 3]):
        return None
    return found.span()


def _is_code(name: str, sign: str, value: str, after: str) -> bool:
    """Whether an unquoted value is an expression or a type."""
    if re.match(r"[\[({]|[A-Za-z_][\w.:]*[(\[]", value) and not (name.isupper() and sign == "="):
        return True
    if name.isupper() and sign == "=":
        return bool(re.match(r"[A-Za-z_.]+[(\[](?:$|.*[)\]]$)|[A-Za-z_.]+\)$", value))
    if not re.fullmatch(r"[*!]?[A-Za-z_][\w.?!<>-]*[)\]}:]*", value):
        return len(value) < 4
    if value[-1] in ")]}:>" or re.fullmatch(r"[A-Za-z_]+(?:\??\.\w+)+!?", value):
        return True
    if looks_random(value) or re.search(r"\d", value):
        return len(value) < 6
    spaced = "=" in sign and sign != "="
    goes_on = re.match(r"[,;]| [^\s#]", after)
    named = re.search(r"(?i)_|pass|secret|token|key|pw", value)
    typed = ":" in sign and value[0].isupper() and not name.isupper()
    return bool(spaced or goes_on or named or typed)


def _mask_private_keys(text: str) -> str:
    if "PRIVATE KEY" not in text:
        return text
    pieces = ["", *re.split(_KEY_EDGE, text), ""]
    for index in range(1, len(pieces), 2):
        # A key may be cut off at either end, so each edge is followed inwards on its own.
        if "BEGIN" in pieces[index - 1]:
            pieces[index] = _mask_key_lines(pieces[index], PLACEHOLDER)
        if "-END" in pieces[index + 1]:
            pieces[index] = _mask_key_lines(pieces[index][::-1], PLACEHOLDER[::-1])[::-1]
    return "".join(pieces)


def _mask_key_lines(text: str, placeholder: str) -> str:
    """Mask the lines of base64 that `text` starts with. Each may have a prefix, as from grep."""
    start = end = 0
    for line in re.finditer(r"[A-Za-z0-9+/=]{20,}", text):
        gap = text[end : line.start()]
        # Before the first line there may be a cipher's headers, or a checksum.
        if len(gap) > 200 or gap.count("\n") > (2 if end else 4) or placeholder in gap:
            break
        start, end = start if end else line.start(), line.end()
    short = r"(?:\s+[A-Za-z0-9+/=]{1,19}(?=\r?\n|$)){1,2}"
    if rest := re.compile(short).match(text, end):
        start, end = start if end else len(text) - len(text.lstrip()), rest.end()
    if not end:
        return text
    if re.fullmatch(r"[\sA-Za-z0-9+/=]*", text[:start]):
        start = len(text) - len(text.lstrip())
    return text[:start] + placeholder + text[end:]
