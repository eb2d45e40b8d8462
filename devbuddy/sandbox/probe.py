"""Whether trials work here, found out by running one."""

import os
import subprocess
from collections.abc import Sequence

from devbuddy.sandbox.limits import Lack, Limit, Need, NoLayerError
from devbuddy.sandbox.trial import Trial

# A write that must stay in the layer, and a harmless signal to us that must not get out.
_ATTEMPTS = 'echo >"$1"; test -e "$1" && echo written; kill -s URG "$2"; echo signalled'


def probe(folders: Sequence[str]) -> NoLayerError | None:
    """What stands in the way of trials on these folders, if anything does."""
    try:
        with Trial(folders, lambda path: False) as trial:
            mark = os.path.join(trial.roots[0], f".devbuddy-probe-{os.urandom(6).hex()}")
            done = subprocess.run(
                [*trial.wrapper, "/bin/sh", "-c", _ATTEMPTS, "sh", mark, str(os.getpid())],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                env={},
                pass_fds=[trial.descriptor],
                start_new_session=True,
                timeout=20,
                check=False,
            )
            limit = trial.finish()[1]
    except NoLayerError as error:
        return error
    except (OSError, subprocess.TimeoutExpired) as error:
        return NoLayerError(Lack.NAMESPACES, type(error).__name__)
    if os.path.lexists(mark):
        os.unlink(mark)
        return NoLayerError(Lack.CONFINEMENT, "its write was real")
    if limit and limit.need is Need.UNSEEN:
        return NoLayerError(Lack.LISTENER, limit.subject)
    if done.stdout != b"written\n" or limit != Limit(Need.SIGNAL, f"process {os.getpid()}"):
        return NoLayerError(Lack.CONFINEMENT)
    return None
