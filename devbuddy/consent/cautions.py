"""Which changes need a yes even in `auto`."""

import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from devbuddy.consent.obeyed import Obeyed
from devbuddy.masking.secret_files import named_secret

# Packages bring their own CI files and test keys, which nothing here obeys or keeps secret.
PACKAGES = re.compile(r"/(?:node_modules|(?:site|dist)-packages)/")


class Caution(StrEnum):
    """Why a change needs a yes even in `auto`. The value is shown beside it."""

    OUTSIDE = "outside the project"
    SECRET = "may hold secrets"
    OBEYED = "tools obey it later"
    LOST = "cannot be undone"


def caution_for(paths: Iterable[str], root: Path, obeyed: Obeyed) -> Caution | None:
    inside = f"{root}/".replace("//", "/")
    for path in paths:
        if not f"{path}/".startswith(inside):
            return Caution.OUTSIDE
        if PACKAGES.search(path, len(inside) - 1):
            continue
        if path in obeyed:
            return Caution.OBEYED
        if named_secret(path) or obeyed.is_linked_secret(path):
            return Caution.SECRET
    return None
