"""Telling a secret's name and value from the code that merely handles one."""

import re
from functools import lru_cache

_PARTS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_PASSWORDS = (
    "password", "passwd", "passphrase", "secret", "apikey", "secretkey", "privatekey", "psk",
    "dbpass", "pgpass", "sshpass",
)  # fmt: skip
_SHORT_PASSWORDS = {"pass", "pwd", "pw"}
_TOKENS = {"token", "authtoken", "auth", "credential", "credentials"}
_KEY_KINDS = {
    "api", "access", "account", "app", "auth", "client", "encryption", "license", "master",
    "preshared", "private", "secret", "signing",
}  # fmt: skip
# A name with one of these says something about a secret, or is no secret at all.
_FIRST_WORDS = {"max", "min", "num", "is", "has", "use", "no", "show", "first", "last", "next"}
_LAST_WORDS = {
    "file", "path", "dir", "url", "uri", "endpoint", "host", "port", "sock", "id", "name", "user",
    "username", "type", "method", "mode", "length", "len", "size", "count", "limit", "ttl",
    "timeout", "expiry", "minutes", "seconds", "days", "env", "var", "header", "field", "prefix",
    "pattern", "regex", "re", "prompt", "label", "error", "enabled", "required", "provider",
    "filename", "warning", "message", "msg", "template", "secs", "ms", "lifetime",
}  # fmt: skip
_PLAIN_KEYS = {"public", "pub", "primary", "foreign", "sort", "partition", "cache", "gpg"}
_NO_VALUE = {
    "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "undefined", "0", "1",
    "str", "string", "bytes", "int", "bool", "boolean", "number", "any", "text", "required",
    "optional", "read", "write", "inherit", "return", "pass", "raise", "break", "continue",
}  # fmt: skip
# A variable, a template's slot, a path, an address, a version or a class is no secret.
_REFERENCE = (
    r"\$[{(].*|\$[A-Z_][A-Z0-9_]*|\$[a-z]\w*+(?<!\d)|\$\d|\{.*\}|\{\{.*|<.*>|%\(?\w*\)?s|\*+|\.{3}"
    r"|[|>][+-]?|[\^~]\d+\.[\d.]+|\d+(?:\.\d+){2,}|(?:[a-z_]+\.){2,}[A-Z][A-Za-z]+"
    r"|[A-Z]+(?:_[A-Z]+)*_(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS)|https?://[^@]*"
    r"|(?:~|\.{1,2}|/[a-z]+|/Users)/[\w./-]*|[\w./-]+\.(?:pem|key|json)"
)


@lru_cache(1024)
def names_secret(name: str) -> bool:
    """Whether a variable or field of this name is likely to hold a secret."""
    parts = _parts(name)
    if not parts or parts == ("pwd",) or parts[-1] in _LAST_WORDS or parts[0] in _FIRST_WORDS:
        return False
    # Variables are qualified at either end (DB_PASSWORD_PROD); names in code end with their noun.
    nouns = parts if name.isupper() else parts[-1:]
    if any(noun.endswith(_PASSWORDS) or noun in _TOKENS for noun in nouns):
        return True
    if parts[-1] == "pat":
        return not {"gh", "github", "gitlab", "azure", "devops"}.isdisjoint(parts)
    if "key" in nouns and len(parts) > 1 and _PLAIN_KEYS.isdisjoint(parts):
        return name.isupper() or parts[-2] in _KEY_KINDS
    short = parts[-1] in _SHORT_PASSWORDS and (len(parts) > 1 or name == "pass")
    return short or parts[:2] == ("secret", "key")


def is_secret_value(name: str, value: str) -> bool:
    """Whether a literal that is given to a secret's name is the secret itself."""
    if not value.strip() or value.lower() in _NO_VALUE or re.fullmatch(_REFERENCE, value):
        return False
    parts = _parts(name)
    if " " in value and parts[-1] in value.lower():
        return False  # A message, such as "Wrong password".
    if re.sub("[_-]", "", value.lower()) == "".join(parts):
        return False  # The name again, as a label or a variable.
    if parts[0] in ("token", "auth", "key") and not _is_noun(parts[-1]):
        return _looks_random(value)  # One of a family, such as TOKEN_PLUS or KEY_LEFT.
    if parts[-1] == "key" and _KEY_KINDS.isdisjoint(parts):
        return not re.fullmatch(r"[a-z]{1,12}|[a-z]*[_.:-][a-z_.:-]*", value[:60])
    if parts[-1] in ("token", "auth", "key", "pass") and not _is_credential(name, parts):
        return _looks_random(value)
    return True


def is_call(value: str) -> bool:
    """Whether an unquoted value is a call or a look-up, or ends one."""
    return bool(re.fullmatch(r"[A-Za-z_.]+(?:[(\[](?:.*[)\]])?|\))|[(\[{]", value))


def is_code(name: str, sign: str, value: str, after: str) -> bool:
    """Whether an unquoted value, which `after` follows, is an expression or a type."""
    if re.match(r"[\[({]|[A-Za-z_][\w.:]*+[(\[]", value):
        return True
    if not re.fullmatch(r"[*!]?[A-Za-z_][\w.?!<>-]*[)\]}:]*", value):
        return len(value) < 4
    if value[-1] in ")]}:>" or re.fullmatch(r"[A-Za-z_]+(?:\??\.\w+)+!?", value):
        return True
    if re.fullmatch(r"[a-z_]*password[12]", value):
        return True  # The two fields of a form.
    if "_" in value and after.startswith((",", ";")):
        return True
    if _looks_random(value) or re.search(r"\d", value):
        return len(value) < 6
    # What is left is a plain word: a value in YAML, but a variable or a type anywhere else.
    goes_on = re.match(r"[,;]| [^\s#]", after)
    typed = re.search("[A-Z]", value) and not name.isupper()
    return bool("=" in sign or goes_on or typed)


def _is_noun(part: str) -> bool:
    return part.endswith(_PASSWORDS) or part in {"key", *_TOKENS, *_SHORT_PASSWORDS}


def _looks_random(value: str) -> bool:
    if len(value) < 8 or " " in value:
        return False
    return bool(re.search(r"\d", value)) or (len(value) >= 20 and value.isalpha())


def _is_credential(name: str, parts: tuple[str, ...]) -> bool:
    """Parsers have tokens too, and dictionaries have keys."""
    kinds = _KEY_KINDS | {"refresh", "bearer", "bot", "github", "db", "smtp", "ssh", "become"}
    return name.isupper() or not kinds.isdisjoint(parts[:-1])


@lru_cache(1024)
def _parts(name: str) -> tuple[str, ...]:
    return tuple(part.lower() for part in re.findall(_PARTS, name))
