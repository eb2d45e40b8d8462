"""Secrets that are known by the name which they are assigned to."""

import re
import string

from devbuddy.masking.placeholders import Hide, is_placeholder
from devbuddy.masking.secret_names import ends_in_secret, names_secret
from devbuddy.masking.secret_values import is_call, is_code, is_secret_value
from devbuddy.masking.settings_lines import indentation, is_in_section, is_variable

# The end of a name that may be a secret's, a type if there is one, and the sign of assignment.
_ASSIGNED = (
    r"(?ai)((?:key|token|secret|pass|pw|psk|credential|auth|salt|_pat)[\w-]{0,40}+)(?:\\?[\"']\]?)?"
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
_GLANCE = 200
_LONGEST_VALUE = 4096
_MOST_JUDGED = 1000


def mask_assignments(text: str, hide: Hide) -> str:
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
        if span and (value := text[span[0] : span[1]]):
            kept += text[position : span[0]], value if is_placeholder(value) else hide(value)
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
    line = lead.rpartition("\n")[2]
    # `NAME="x"` at the start of a line is a shell's; with spaces or in a call it is a program's.
    shell_like = sign[2] == "=" and (name.isupper() or name[0] == "-") and "(" not in line
    in_code = bool(quote) and not (in_section or expansion or shell_like)
    # `PASSWORD_ITERATIONS = 100_000` is about a secret, where `DB_PASSWORD_PROD=x` is one.
    in_code |= sign[2].startswith(" ") and not (in_section or ends_in_secret(name))
    if not found or not is_secret_value(name, found[0], in_code=in_code):
        return None
    after = text[found.end() : found.end() + 3]
    if "." in name and found[0].istitle() and found[0].isalpha() and re.match(r" [^\W\d]", after):
        return None  # A sentence in a file of messages.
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
