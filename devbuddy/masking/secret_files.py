"""Which files are likely to hold secrets, judged by their names."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from devbuddy.base.paths import resolved

_FOLDER = re.compile(
    r"/(?:\.ssh|\.gnupg|\.aws|\.azure|\.kube|\.password-store|\.?secrets|keychains|keyrings"
    r"|\.config/(?:gcloud|gh|devbuddy|rclone|op)|application support/devbuddy"
    r"|devbuddy/projects/[^/]+/undo|ssl/private|etc/wireguard)/"
    r"|/\.(?:docker/config\.json|m2/settings\.xml|dbt/profiles\.yml|gradle/gradle\.properties)/$"
    r"|/(?:group|host)_vars/(?:[^/]+/)?vault(?:\.ya?ml)?/$"
    r"|^/proc/.*/(?:environ|mem)/$|/etc/g?shadow-?/$|^/dev/tty/$"
)
_NAME = re.compile(
    r"\.env(?:rc)?(?:[._-].*)?|.*\.env|\.dev\.vars|\.flaskenv|wp-config\.php"
    r"|\.(?:authinfo|boto|mylogin\.cnf|pg_service\.conf|terraformrc)|fish_history|logins\.json"
    r"|[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|s3cfg|vault-token)"
    r"|\.?(?:msmtprc|fetchmailrc|databrickscfg|sentryclirc)|(?:kaggle|sftp|local\.settings)\.json"
    r"|\.?vault[._-]?pass(?:word)?(?:\.txt)?|(?:userlist|cookies)\.txt|wpa_supplicant.*\.conf"
    r"|key(?:store)?\.properties|.*\.(?:ovpn|nmconnection|postman_environment\.json)"
    r"|\.renviron|sasl_passwd|\.?passwd-s3fs"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|ssh_host_\w+_key|kubeconfig|auth\.json|\.\w+_history"
    r"|.*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars(?:\.json)?|tfstate|secrets?)"
    r"|(?:.*[._-])?(?:secrets?|credentials?|passwords?|api[_-]?keys?|token"
    r"|service[_-]?account(?:key)?)"
    r"(?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties))?",
    re.DOTALL,
)
_PUBLIC = re.compile(r".*[._-](?:example|sample|template|dist|pub)(?:\.\w+)?|cacert\.pem")
_COPY = re.compile(r"(?:~|\.(?:bak|old|orig|backup|save|gz|bz2|xz))$")
_SEARCH_BUDGET = 30_000


def looks_secret(path: Path) -> bool:
    """Whether the path, or what it links to, is named like a store of secrets."""
    return named_secret(os.path.abspath(path)) or named_secret(resolved(path))


def may_hold_secret(folder: Path, only: Sequence[str]) -> bool:
    """Whether a search of `folder`, in files named like `only`, could meet a secret file.

    A tree that is too large to look through at once counts as holding one.
    """
    pending = [resolved(folder)]
    seen = set(pending)
    budget = _SEARCH_BUDGET
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    budget -= 1
                    real = resolved(entry) if entry.is_symlink() else entry.path
                    if budget < 0 or _secret_among(entry, real, only):
                        return True
                    if entry.is_dir() and real not in seen:
                        seen.add(real)
                        pending.append(real)
        except OSError:
            continue  # What cannot be listed cannot be searched either.
    return False


def _secret_among(entry: os.DirEntry[str], real: str, only: Sequence[str]) -> bool:
    if entry.is_dir() or (only and not any(fnmatchcase(entry.name, name) for name in only)):
        return False
    return any(map(named_secret, {entry.path, real}))


def named_secret(path: str) -> bool:
    # macOS opens `.ENV` as `.env`.
    path = path.lower()
    if _FOLDER.search(path + "/"):
        return True
    name = _COPY.sub("", os.path.basename(path)[-255:])
    return bool(_NAME.fullmatch(name)) and not _PUBLIC.fullmatch(name)
