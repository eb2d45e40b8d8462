"""Programs that change or delete the files that they are given."""

import os
import re
from functools import partial

from devbuddy.bash_analysis.call import Call, Effect, Judge, each
from devbuddy.bash_analysis.flags import read_flags

_REMOVE = "dfiIrRv force recursive dir verbose"
_TRANSFER = {
    "cp": "afinprRuvPLTt: archive force recursive no-clobber verbose preserve? target-directory=",
    "mv": "finuvTt: force no-clobber verbose target-directory=",
    "ln": "fnsrvTt: symbolic force relative verbose target-directory=",
}


def _changes(listing: str, call: Call) -> None:
    call.writes(call.flags(listing).operands)


def _deletes(listing: str, call: Call) -> None:
    call.mark(Effect.DELETES)
    call.writes(call.flags(listing).operands, Effect.DELETES, follow=False)


def _tee(call: Call) -> None:
    call.outputs_to(call.flags("ai append").operands)


def _mkdir(call: Call) -> None:
    _changes("pvm: parents verbose mode=", call)
    call.scope.made_folders.update(map(str, call.written))


def _transfer(call: Call) -> None:
    found = call.flags(_TRANSFER[call.name])
    sources, targets = found.operands, found.values("t target-directory")
    if not targets:
        sources, targets = (sources[:-1], sources[-1:]) if len(sources) > 1 else (sources, ["."])
    target = targets[-1]
    path = call.scope.path(target)
    if path and os.path.isdir(path):
        names = [os.path.basename(source.rstrip("/")) for source in sources]
        targets = [os.path.join(target, name) for name in names]
        # These options replace a link to a folder, and do not enter it.
        targets += [target] * found.has("T n")
    call.mark(Effect.CHANGES)
    # What follows in the script could read a secret in its new place, which cannot be seen yet.
    call.shows(sources, deep=True)
    call.writes(targets, follow=call.name == "cp")
    if call.name == "ln":
        call.scope.relinked.update(map(str, call.written))
    if call.name == "mv":
        call.mark(Effect.DRASTIC, target == "/dev/null")
        call.writes(sources, follow=False)


def _attributes(call: Call) -> None:
    # chmod's mode may look like an option.
    arguments = [re.sub(r"^-(?=[rwxX]+$)", "a-", word) for word in call.arguments]
    found = read_flags(arguments, "Rfv recursive verbose")
    call.mark(Effect.OPEN_ENDED, not found.listed)
    # A restore brings back modes, but not owners.
    call.mark(Effect.UNPLACED, call.name != "chmod")
    call.writes(found.operands[1:])


def _dd(call: Call) -> None:
    call.mark(Effect.OPEN_ENDED | Effect.DRASTIC)
    call.writes(word[3:] for word in call.arguments if word.startswith("of="))


def _wipes(listing: str, call: Call) -> None:
    call.mark(Effect.DRASTIC)
    found = call.flags(listing)
    call.writes(found.operands, Effect.DELETES if found.has("u remove") else Effect.CHANGES)


def _gzip(call: Call) -> None:
    found = call.flags("#cdfkqtlv stdout decompress keep force")
    call.mark(Effect.EXACT)
    call.shows(found.operands)
    if not found.has("c stdout t l"):
        packs = not found.has("d decompress")
        others = [file + ".gz" if packs else file.removesuffix(".gz") for file in found.operands]
        call.mark(Effect.UNPLACED, not packs and not set(others).isdisjoint(found.operands))
        call.writes(found.operands + others, follow=False)


JUDGES: dict[str, Judge] = {
    **each("rm unlink", partial(_deletes, _REMOVE)),
    **each("cp mv ln", _transfer),
    **each("chmod chown chgrp", _attributes),
    "rmdir": partial(_deletes, "v verbose ignore-fail-on-non-empty"),
    "touch": partial(_changes, "acmd:t:r: no-create date= reference="),
    "tee": _tee,
    "mkdir": _mkdir,
    "truncate": partial(_wipes, "cs: size="),
    "shred": partial(_wipes, "fuvzn: remove?"),
    "dd": _dd,
    "gzip": _gzip,
}
