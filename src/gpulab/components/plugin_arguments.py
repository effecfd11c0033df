"""The plugins of a scheduler, and the arguments of theirs that a capture keeps.

An argument can hold a password or a site's name under any key. So it is kept only if its key, and
every word in its value, is known here.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpulab.documents import Obj

RESOURCE = r"cpu|memory|pods|ephemeral-storage|hugepages-\d+[KMG]i|[a-z\d-]+(\.[a-z\d-]+)+/[\w.-]+"
_AMOUNT = r"true|false|-?\d+(\.\d+)?%?|(\d+(\.\d+)?(ns|us|ms|s|m|h))+|\d\d?:\d\d-\d\d?:\d\d|"


@dataclass(frozen=True)
class Plugins:
    """Regular expressions. In `keys`, a group called `name` marks a part that a user named."""

    #: Of the plugins and the actions that the scheduler comes with.
    names: str
    #: Of their arguments, at any depth.
    keys: str
    #: The values that are no number, duration or resource.
    words: str

    def has(self, name: object) -> bool:
        return bool(re.fullmatch(self.names, str(name)))

    def known_arguments(self, arguments: Obj) -> Obj:
        return {
            key: value
            for key, value in arguments.items()
            if re.fullmatch(self.keys, key) and self._is_known(value)
        }

    def _is_known(self, value: Any) -> bool:
        if isinstance(value, dict):
            known = f"{self.keys}|{RESOURCE}"
            return _all_match(known, value) and self._is_known(list(value.values()))
        if isinstance(value, list):
            return all(map(self._is_known, value))
        if isinstance(value, str):
            return _all_match(f"{_AMOUNT}|{RESOURCE}|{self.words}", value.split(","))
        return True


def _all_match(pattern: str, words: Iterable[str]) -> bool:
    return all(re.fullmatch(pattern, word.strip()) for word in words)
