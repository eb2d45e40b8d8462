"""Which files in the temporary folder are this run's own."""

from collections.abc import Iterable

from devbuddy.sandbox.changes import Change
from devbuddy.sandbox.journal import identity
from devbuddy.sandbox.mounts import status


class Made:
    """The temporary files that trials have made. One that another has changed is theirs."""

    def __init__(self) -> None:
        self._identities: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return self._identities.get(path) == identity(status(path))

    def covers(self, change: Change) -> bool:
        """Whether all that the change would overwrite or remove is the run's own."""
        return not change.old or all(path in self for path in (change.path, *change.old.inner))

    def add(self, applied: Iterable[Change]) -> None:
        for change in applied:
            for path in (change.path, *change.new.inner) if change.new else ():
                self._identities[path] = identity(status(path))
