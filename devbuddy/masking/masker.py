"""Taking secrets out of text before it is sent or saved.

Patterns are kept as text, so that importing this module compiles nothing. Every repeat in them is
bounded or cannot be re-entered, which keeps the time linear.
"""

import re
import string
from collections.abc import Mapping
from functools import lru_cache

from devbuddy.masking.secret_names import is_call, is_code, is_secret_value, names_secret
from devbuddy.masking.settings_lines import indentation, is_in_section, is_variable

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
# The user may be a mail address. The password may be base64, but `8080/a@b` is a port and a path.
_URL_PASSWORD = (
    r"""(://[^\s:/"']{0,200}+:)([^\s/"']{1,200}|(?!\d+/|(?i:port)/)[A-Za-z0-9+/=]{1,200})(?=@)"""
)
_VARIABLE = r"[A-Z_]{0,40}(?:PASSWORD|SECRET|TOKEN|(?:API|SECRET|ACCESS)_KEY)"
# In each, the first group stays and the second is the secret.
_IN_CONTEXT = (
    _URL_PASSWORD,
    r"""(uthorization["']?\]?[ \t]?[:=,][ \t]{0,9}["']?(?i:bearer|basic|token|bot|apikey) )"""
    r"([\w.~+/=:-]{4,})",
    r"(uthorization: )([\w~+/=-]{20,})",
    r"(Bearer )(?=[\w.~+/-]{0,40}\d)([\w.~+/=-]{16,})",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)([\w/-]{20,})",
    r"(://)(?=[a-z]{0,40}\d)([A-Za-z0-9]{16,200})(?=@)",
    r"(Cookie: [\w.-]{1,80}=)([\w.~+/=%-]{16,})",
    r"(machine \S{1,80}\s{1,20}login \S{1,80}\s{1,20}password )(\S+)",  # .netrc
    r"((?:requirepass|masterauth|rootpw|bindpw)[ \t]{1,20}\"?)([^\s\"]+)(?=\"?\r?(?:\n|$))",
    r"(;(?:Pwd|PWD|pwd|Password)=)([^\s;\"']+)",  # a connection string
    r"(:)([^\s:\"']{1,200})(?=@tcp\()",  # Go's MySQL driver
    r"([?&](?:key|sig|X-Amz-Signature)=)(?=[A-Za-z_-]{0,40}\d)([\w%+/=-]{20,})",
    r"(assword: [|>][+-]?\r?\n {1,40})(\S+)(?=\r?(?:\n|$))",
    r"(assword\" value=\")([^\"\n]{1,200})",
    r"(client-key-data: )([\w+/=]{20,})",  # kubeconfig
    r"(<[\w.-]{0,40}?(?i:password|secret|api_?key)>)([^<\s]{1,200})(?=</)",
    r"(PASSWORD ')([^'\n]{1,200})(?='\s?;)",
    r"(IDENTIFIED BY ')([^'\n]{1,200})",
    r"(mysql(?:dump|admin)? (?:\S{1,80} ){0,8}-p)([^\s\"']+)",
    r"(sshpass -p ?[\"']?)([^\s\"']+)",
    rf"(ENV {_VARIABLE} )(\S+)",
    rf"(name: {_VARIABLE}\s{{1,40}}value: [\"']?)([^\s\"']+)",
    rf"((?:define|get|e(?<!sete)nv)\([\"']{_VARIABLE}[\"'], ?[\"'])([^\s\"']+)",
    r"""(curl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,80}:)([^\s"']+)""",
    r"(--(?:password|token|api-key) )(?=[\w-]{0,40}\d)([\w.~+/=-]{6,})",
)
# The end of a name that may be a secret's, a type if there is one, and the sign of assignment.
_ASSIGNED = (
    r"(?ai)((?:key|token|secret|pass|pw|psk|credential|auth|_pat)[\w-]{0,40}+)(?:\\?[\"']\]?)?"
    r"(?:: ?(?:str|string|bytes|Final)(?= ?=))?([ \t]{0,40}+(?::=|=>|=(?![=~])|:(?!:))[ \t]{0,40}+)"
)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
# Not one that closes a string, as in input("Password: ").
_OPENING_QUOTE = r"""[bru]?("{3}|'{3}|\\"|["'])(?![),;](?:[\s).]|$)| |\\\n|\.format)"""
# Up to a space, a closing quote or a `\n`, less the `;` or `,` that may stand before it.
_SETTING = r"""(?>(?:[^\s"'`\\;,]++|'(?=\w)|\\(?!n)|[;,](?![\s"'`]|\\n|$))+)"""
# To the end of the line, or to a comment.
_REST_OF_LINE = r"\S+(?:[ \t]{1,9}(?![#;])\S+)*"
_DEFAULT = r"""[^\s"'`}]+"""
_BARE = r"""[^\s"'`,;&]+"""
_KEY_EDGE = r"(-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)"
_GLANCE = 200
_LONGEST_VALUE = 4096
_LONGEST_GAP = 250
_MOST_JUDGED = 1000
_ROUNDS = 4
_SMALL = 20_000


def has_placeholder(text: str) -> bool:
    return PLACEHOLDER in text


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # Longest first, as one may hold another. Replaced whole, as other threads read it.
        self._known: tuple[str, ...] = ()
        # The same command, folder and output pass by in several events of one step.
        self._mask_small = lru_cache(maxsize=32)(self._mask)
        self.learn_environment(environment)

    def learn(self, secret: str) -> None:
        """Mask this value wherever it appears from now on."""
        secret = secret.strip()
        if len(secret) >= _SHORTEST and secret.lower() not in _DEFAULTS:
            self._known = tuple(sorted({*self._known, secret}, key=lambda s: (-len(s), s)))
            self._mask_small.cache_clear()

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if names_secret(name) and is_secret_value(name, value):
                self.learn(value)
            elif "@" in value and (address := re.search(_URL_PASSWORD, value)):
                self.learn(address[2])

    def mask(self, text: str) -> str:
        return self._mask_small(text) if len(text) < _SMALL else self._mask(text)

    def _mask(self, text: str) -> str:
        # Taking one secret out can bare the edge of another.
        for _ in range(_ROUNDS):
            text, before = self._mask_once(text), text
            if text == before:
                break
        return text

    def _mask_once(self, text: str) -> str:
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
    position = judged = 0
    for found in re.finditer(_ASSIGNED, text):
        if found.start() < position:
            continue
        before = text[max(found.start() - 60, 0) : found.start()]
        lead = before.rstrip(_NAME_CHARACTERS)
        name = before[len(lead) :] + found[1]
        if not names_secret(name):
            continue
        judged += 1
        if judged <= _MOST_JUDGED:
            span = _secret_span(text, found, name, lead)
        else:
            # Telling code from secrets is slow, so a flood of them loses the rest of each line.
            line_end = text.find("\n", found.end())
            span = found.end(), len(text) if line_end < 0 else line_end
        if span:
            kept += text[position : span[0]], PLACEHOLDER
            position = span[1]
    return "".join(kept) + text[position:]


def _secret_span(text: str, sign: re.Match[str], name: str, lead: str) -> tuple[int, int] | None:
    """Where the value after an assignment's sign is, if it is a secret and not code."""
    start = sign.end()
    indent = indentation(lead)
    in_section = indent is not None and is_in_section(text, sign.start())
    setting = in_section or (sign[2] == "=" and _needs_no_quotes(name, lead, indent))
    if expansion := lead.endswith("${"):
        # Of all that may follow a name there, only a default is a value.
        if sign[2] != ":=" and not text.startswith("-", start):
            return None
        start += sign[2] != ":="
    if quote := re.compile(_OPENING_QUOTE).match(text, start):
        start, pattern = quote.end(), rf"(?:(?!{re.escape(quote[1])})(?:\\.|.))+"
    elif expansion:
        pattern = _DEFAULT
    elif in_section:
        pattern = _REST_OF_LINE
    else:
        in_list = lead[-1:] in ("?", "&", ",")
        pattern = _SETTING if (setting or indent is not None) and not in_list else _BARE
    # Judging by its start keeps a long line of near misses quick.
    value = re.compile(pattern)
    found = value.match(text, start, start + _GLANCE)
    if not found or found[0] == PLACEHOLDER or not is_secret_value(name, found[0]):
        return None
    after = text[found.end() : found.end() + 3]
    code = is_call(found[0]) if setting else is_code(name, sign[2], found[0], after)
    if code and indent is not None and _may_be_a_plain_word(name, sign[2], indent, found):
        code = is_variable(found[0], text, start)
    if code and not (quote or expansion):
        return None
    return (value.match(text, start, start + _LONGEST_VALUE) or found).span()


def _needs_no_quotes(name: str, lead: str, indent: str | None) -> bool:
    """As in a .env file, an option, a query, or a row such as `user=me password=...`."""
    in_a_row = re.search(r"(?:^|[\s\"'])(?:\w+=[\w.@/:-]+[ ,])+\Z", lead) and "(" not in lead
    stands_first = indent == "" or lead.endswith(("?", "&", "export "))
    return bool(name.isupper() or name[0] == "-" or stands_first or in_a_row)


def _may_be_a_plain_word(name: str, sign: str, indent: str, value: re.Match[str]) -> bool:
    """Whether a word that ends its line is more likely a setting's value than a variable."""
    if not re.compile(r"[ \t]*(?:\r?\n|\Z)|[ \t]+#").match(value.string, value.end()):
        return False
    if not re.fullmatch(r"[A-Za-z][\w!?-]{3,}", value[0]) or re.match(r"(?:self|this)\.", name):
        return False
    if "=" in sign:
        return not indent and not names_secret(value[0])  # Most code is indented.
    is_type = re.search("[a-z][A-Z]", value[0]) and not re.search(r"\d", value[0])
    return name.lower().endswith("password") and not (is_type or names_secret(value[0]))


def _mask_private_keys(text: str) -> str:
    if "PRIVATE KEY" not in text:
        return text
    pieces = ["", *re.split(_KEY_EDGE, text), ""]
    for index in range(1, len(pieces), 2):
        # A key may be cut off at either end, so each edge is followed inwards on its own.
        opened, closed = "-BEGIN" in pieces[index - 1], "-END" in pieces[index + 1]
        if opened:
            pieces[index] = _mask_key_lines(pieces[index], PLACEHOLDER, closed)
        if closed:
            pieces[index] = _mask_key_lines(pieces[index][::-1], PLACEHOLDER[::-1], False)[::-1]
    return "".join(pieces)


def _mask_key_lines(text: str, placeholder: str, closed: bool) -> str:
    """Mask the lines of base64 that `text` starts with. Each may have a prefix, as from grep."""
    end = 0
    for line in re.finditer(r"[A-Za-z0-9+/=]{40,}", text):
        gap = text[end : line.start()]
        # Before the first line there may be a cipher's headers, or a checksum.
        if len(gap) > _LONGEST_GAP or gap.count("\n") > (2 if end else 4) or placeholder in gap:
            break
        end = line.end()
    if end and closed and len(text) - end < _LONGEST_GAP:
        end = len(text.rstrip())
    elif short := re.compile(r"(?:\s+[A-Za-z0-9+/=]{1,39}(?=\r?\n|$)){1,2}").match(text, end):
        end = short.end()
    return text[: len(text) - len(text.lstrip())] + placeholder + text[end:] if end else text
