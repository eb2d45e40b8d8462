"""Counting requests and tokens, and the limit on them."""

from dataclasses import dataclass

from devbuddy.base.errors import ExitCode, UserError
from devbuddy.events import Event, Requested, Used


class BudgetError(UserError):
    exit_code = ExitCode.GAVE_UP


@dataclass
class Usage:
    limit: int = 0
    requests: int = 0
    input: int = 0
    output: int = 0
    thinking: int = 0
    cached: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.thinking

    def observe(self, event: Event) -> None:
        if isinstance(event, Requested):
            self.requests += 1
        elif isinstance(event, Used):
            self.input += event.input
            self.output += event.output
            self.thinking += event.thinking
            self.cached += event.cached

    def check(self) -> None:
        if 0 < self.limit <= self.tokens:
            raise BudgetError(
                f"Stopped: {self.tokens:,} tokens are spent, and the limit is {self.limit:,}. "
                "To go on, start again with -c and a higher --max-tokens."
            )
