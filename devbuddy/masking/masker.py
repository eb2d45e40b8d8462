"""Taking secrets out of text before it is sent or saved."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from devbuddy.base.text import counted
from devbuddy.events import Emit, Notice
from devbuddy.masking.assignments import mask_assignments
from devbuddy.masking.json_strings import mask_json_strings
from devbuddy.masking.known_values import Value, is_distinct, mask_values
from devbuddy.masking.near_names import mask_near_names
from devbuddy.masking.patterns import URL_PASSWORD, mask_patterns, mask_private_keys
from devbuddy.masking.placeholders import PLACEHOLDER, Placeholders, numbers_in, without_numbers
from devbuddy.masking.secret_names import names_secret
from devbuddy.masking.secret_values import is_secret_value

if TYPE_CHECKING:
    from devbuddy.masking.store_search import StoreReader

_ROUNDS = 4
# JSON in a string of JSON, and so on.
_DEEPEST_JSON = 3
_SMALL = 20_000
# The two ends of a value that `clip` has cut through.
_AT_A_CUT = r"(?<![\w+/=-])[\w+/=-]++(?=\n\[\.\.\. )|(?<= \.\.\.\]\n)[\w+/=-]++"


class Masker:
    """A session's knowledge of secrets. It puts a numbered placeholder in each one's place.

    Masking a masked text changes nothing, and one value always gets the same number.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.placeholders = Placeholders()
        # The values that the user put in a message.
        self.typed: set[str] = set()
        # Replaced whole, as other threads read it.
        self._known: frozenset[Value] = frozenset()
        self._links: dict[str, str] = {}
        self._reader: StoreReader | None = None
        # While a command runs: given its output, the values of the stores that it may show.
        self._in_reach: Callable[[str], list[Value]] | None = None
        # The same command, folder and output pass by in several events of one step.
        self._mask_small = lru_cache(maxsize=32)(self._mask)
        self.learn_environment(environment)

    def learn(self, secret: str) -> None:
        """Mask this value wherever it appears from now on."""
        self._keep([Value(secret.strip(), distinct=is_distinct(secret.strip()))])

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if names_secret(name) and is_secret_value(name, value):
                self.learn(value)
            elif "@" in value and (address := re.search(URL_PASSWORD, value)):
                self.learn(address[2])

    def mask(self, text: str) -> str:
        if in_reach := self._in_reach:
            return self._mask(text, in_reach(text))
        return self._mask_small(text) if len(text) < _SMALL else self._mask(text)

    def mask_unnumbered(self, text: str) -> str:
        """For text that a later session may send, where a number would mean another secret."""
        return without_numbers(self.mask(text))

    def mask_file(self, path: Path, content: str, shown: str | None = None) -> str:
        """Mask a file's `content`, or what is `shown` of it: some of its lines, or a diff."""
        from devbuddy.masking.stores import secret_values

        values = secret_values(self.name_of(path), content)
        self._keep(values)
        text = self._mask(content if shown is None else shown, values)
        if values and " ...]\n" in text:
            text = re.sub(_AT_A_CUT, lambda found: self.placeholders.hide(found[0]), text)
        return text

    def follow_link(self, link: Path) -> None:
        """What a link with a store's name leads to is a store, whatever it is called."""
        from devbuddy.masking.stores import is_store

        if is_store(name := os.path.abspath(link)):
            self._links[os.path.realpath(link)] = name

    def name_of(self, path: Path) -> str:
        """The name that a file is judged by, given its path with links resolved."""
        return self._links.get(str(path), str(path))

    def reveal_in(self, content: str, part: str) -> str:
        """A masked part of a file, as it stands in the file's `content`: for an edit to find it."""

        def value(found: re.Match[str]) -> str:
            secret = self.placeholders.value(int(found[1] or 0))
            return secret if secret and secret in content and found[0] not in content else found[0]

        return re.sub(PLACEHOLDER, value, part)

    def mask_message(self, text: str, emit: Emit) -> str:
        """Mask what the user typed, and tell them if that took something out."""
        masked = self.mask(text)
        numbers = numbers_in(masked) - numbers_in(text)
        for value in filter(None, map(self.placeholders.value, numbers)):
            self.typed.add(value)
            if not value.isalpha():
                self.learn(value)
        if numbers:
            notice = (
                f"Masked {counted(len(numbers), 'secret')} in your message. The model gets a "
                "placeholder, which it can write to a file such as .env, but not use in a command."
            )
            emit(Notice(notice, "warning"))
        return masked

    @contextmanager
    def running(self, command: str, folder: Path, root: Path) -> Iterator[None]:
        """Inside this, `mask` also knows the values of the stores that a command may show."""
        from devbuddy.masking.store_excerpts import variable_values
        from devbuddy.masking.store_search import StoreReader, reach_of

        reach = reach_of(command, str(folder), str(root))
        reader = self._reader = self._reader or StoreReader()
        met = [*reader.values(reach.searched), *reach.past]
        self._keep([*met, *reader.values(reach.nearby), *reader.values(reach.named)])
        before = [value.also_alone() for value in reader.values(reach.named)]

        def in_reach(text: str) -> list[Value]:
            # The command may have written to a store before it showed it.
            now = [value.also_alone() for value in reader.values(reach.named)]
            now += variable_values(text) if reach.names_absent_env else []
            self._keep(now)
            return [*met, *before, *now]

        outer, self._in_reach = self._in_reach, in_reach
        try:
            yield
        finally:
            self._in_reach = outer

    def resume(self, saved: str) -> None:
        """The placeholders in a saved conversation stand for values that are gone."""
        self.placeholders.retire(saved)
        self._mask_small.cache_clear()

    def _keep(self, values: Iterable[Value]) -> None:
        if new := {Value(v.text, distinct=True) for v in values if v.distinct} - self._known:
            self._known |= new
            self._mask_small.cache_clear()

    def _mask(self, text: str, values: Iterable[Value] = (), depth: int = 0) -> str:
        self.placeholders.avoid(text)
        hide = self.placeholders.hide
        values = {*self._known, *values}
        if ":" in text or "\n@@" in text:
            from devbuddy.masking.store_excerpts import values_in

            values.update(values_in(text))
        # Taking one secret out can bare the edge of another.
        for _ in range(_ROUNDS):
            before = text
            text = mask_values(mask_private_keys(text, hide), values, hide)
            if "\\" in text and depth < _DEEPEST_JSON:
                inner = partial(self._mask, values=values, depth=depth + 1)
                text = mask_json_strings(text, inner, self.placeholders)
            text = mask_near_names(mask_assignments(mask_patterns(text, hide), hide), hide)
            if text == before:
                break
        return text
