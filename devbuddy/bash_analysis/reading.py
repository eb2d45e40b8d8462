"""What a command does, as far as can be established without running it."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

from devbuddy.bash_analysis.call import Call, Effect
from devbuddy.bash_analysis.walk import calls_in
from devbuddy.project.effects import Effects
from devbuddy.project.surroundings import Surroundings

_LABELS = {
    Effect.ROOT: "needs root",
    Effect.DELETES: "deletes files",
    Effect.CHANGES: "changes files",
    Effect.NETWORK: "uses the network",
    Effect.UNKNOWN: "unknown effect",
}


@dataclass(frozen=True)
class Reading:
    calls: tuple[Call, ...]

    @property
    def effect(self) -> Effect:
        return reduce(or_, (call.effect for call in self.calls), Effect.NONE)

    @property
    def label(self) -> str:
        found = self.effect
        return ", ".join(text for effect, text in _LABELS.items() if effect & found) or "only reads"

    @property
    def read_only(self) -> bool:
        return not self.effect & Effect.BEYOND_READING

    @property
    def written(self) -> tuple[Path, ...]:
        """The paths that it is known to change. A folder stands for anything under it."""
        return tuple(dict.fromkeys(path for call in self.calls for path in call.written))

    @property
    def complete(self) -> bool:
        """Whether it is known to change nothing but `written`."""
        return not self.effect & (Effect.UNKNOWN | Effect.UNPLACED)

    @property
    def beyond_files(self) -> bool:
        """Whether it is known to do something that no restore of files takes back."""
        return bool(self.effect & (Effect.NETWORK | Effect.ROOT | Effect.PROCESSES))

    @property
    def effects(self) -> Effects:
        return (
            Effects() if self.read_only else Effects(self.written, self.complete, self.beyond_files)
        )

    @property
    def may_show_secret(self) -> bool:
        return bool(self.effect & Effect.SECRET)

    @property
    def risky(self) -> bool:
        """Whether its label should stand out."""
        return bool(self.effect & (Effect.DELETES | Effect.ROOT | Effect.NETWORK))


def read_command(command: str, where: Surroundings) -> Reading:
    return Reading(tuple(calls_in(command, where)))
