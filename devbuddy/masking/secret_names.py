"""What the name of a variable or a field says about its value."""

import re
from functools import lru_cache

_PARTS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_PASSWORDS = (
    "password", "passwd", "passphrase", "secret", "apikey", "secretkey", "privatekey", "psk",
    "dbpass", "pgpass", "sshpass",
)  # fmt: skip
_SHORT_PASSWORDS = {"pass", "pwd", "pw"}
_TOKENS = {"token", "authtoken", "auth", "credential", "credentials", "identitytoken", "salt"}
_KEY_KINDS = {
    "api", "access", "account", "app", "auth", "client", "encryption", "license", "master",
    "preshared", "private", "secret", "signing",
}  # fmt: skip
# A name with one of these says something about a secret, or is no secret at all.
_FIRST_WORDS = {
    "max", "min", "num", "is", "has", "use", "no", "show", "first", "last", "next", "existing",
}  # fmt: skip
_LAST_WORDS = {
    "file", "path", "dir", "url", "uri", "endpoint", "host", "port", "sock", "id", "name", "user",
    "username", "type", "method", "mode", "length", "len", "size", "count", "limit", "ttl",
    "timeout", "expiry", "minutes", "seconds", "days", "env", "var", "header", "field", "prefix",
    "pattern", "regex", "re", "prompt", "label", "error", "enabled", "required", "provider",
    "filename", "warning", "message", "msg", "template", "secs", "ms", "lifetime", "expire",
    "expires", "expiration", "hours", "age", "rounds", "algorithm", "policy", "placeholder", "hint",
    "title", "text", "description", "help",
}  # fmt: skip
_PLAIN_KEYS = {
    "public", "pub", "primary", "foreign", "sort", "partition", "cache", "gpg", "idempotency",
    "socket", "websocket",
}  # fmt: skip
# Kubernetes' settings give the name of a Secret under these.
_NAMED_SECRETS = {("pull", "secret"), ("tls", "secret")}
_CHOSEN_KEYS = {("api", "key"), ("api", "token"), ("secret", "key")}
_PLAIN_TOKENS = {"page", "continuation", "cancellation", "public"}
# With one of these, `password` names a label or an action of a form.
_FORM_WORDS = {
    "forgot", "forgotten", "forget", "lost", "reset", "change", "confirm", "repeat", "retype",
    "enter", "invalid", "wrong", "incorrect", "hide", "update", "missing", "weak", "remember",
}  # fmt: skip


@lru_cache(1024)
def names_secret(name: str) -> bool:
    """Whether a variable or field of this name is likely to hold a secret."""
    parts = words_of(name)
    if not parts or parts == ("pwd",) or parts[-1] in _LAST_WORDS or parts[0] in _FIRST_WORDS:
        return False
    if parts[-2:] in _NAMED_SECRETS:
        return False
    if parts[-1] == "token" and not _PLAIN_TOKENS.isdisjoint(parts):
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


def names_any_key(name: str) -> bool:
    """Whether it is some kind of key, such as `validationKey`. Only its value can tell more."""
    parts = words_of(name.rpartition(".")[2])
    return len(parts) > 1 and parts[-1] == "key" and _PLAIN_KEYS.isdisjoint(parts)


def names_password(name: str) -> bool:
    """Whether it may hold a secret that a person chose, which need not look random."""
    parts = words_of(name)
    if not parts or not _FORM_WORDS.isdisjoint(parts):
        return False
    if parts[-2:] in _CHOSEN_KEYS or parts[-1].endswith(_PASSWORDS):
        return True
    return parts[-1] in _SHORT_PASSWORDS and names_credential(name)


def names_credential(name: str) -> bool:
    """Whether a setting of this name is a secret, whatever its value. Parsers have tokens too."""
    parts = words_of(name)
    if not parts or not _FORM_WORDS.isdisjoint(parts):
        return False
    if parts[0] in ("token", "auth", "key") and not _is_noun(parts[-1]):
        return False  # One of a family, such as TOKEN_PLUS or KEY_LEFT.
    if parts[-1] == "key":
        return not _KEY_KINDS.isdisjoint(parts)
    if parts[-1] in ("token", "auth", "pass", "salt", "credential", "credentials"):
        kinds = _KEY_KINDS | {"refresh", "bearer", "bot", "github", "db", "smtp", "ssh", "become"}
        return name.isupper() or not kinds.isdisjoint(parts[:-1])
    return True


def ends_in_secret(name: str) -> bool:
    return any(map(_is_noun, words_of(name)[-1:]))


def _is_noun(part: str) -> bool:
    return part.endswith(_PASSWORDS) or part in {"key", *_TOKENS, *_SHORT_PASSWORDS}


@lru_cache(1024)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(part.lower() for part in re.findall(_PARTS, name))
