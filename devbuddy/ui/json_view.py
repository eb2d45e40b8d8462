"""Events, as another program reads them: one masked JSON object a line."""

import json
from collections.abc import Callable
from dataclasses import replace

from devbuddy.events import Event, Output
from devbuddy.ui.whole_lines import WholeLines, output_text


class JsonView:
    """A reader of events that prints each as a line of JSON."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._lines = WholeLines(self._print)

    def __call__(self, event: Event) -> None:
        self._lines(event)

    def _print(self, event: Event) -> None:
        if isinstance(event, Output):
            event = replace(event, text=output_text(event))
        print(json.dumps(event.masked(self._mask).as_json()), flush=True)
