"""Keeping secrets out of a page that will be passed around.

A secret is known by the name that it goes by, or by its form. One under an innocent name is not.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

HIDDEN = "(hidden)"

_WORD = (
    r"passw|passphrase|pwd|secret|token|credential|authorization|\bauth\b|bearer|"
    r"(?:api|access|private|licen[cs]e|account|client|ssh|signing|encryption|tls)[-_. ]?key|"
    r"[-_.]key\b|dockerconfig|kubeconfig-?data|connection-?string|\bdsn\b"
)
_NAME = re.compile(_WORD, re.IGNORECASE)
# The one group of each is the secret.
_IN_TEXT = (
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z))", re.DOTALL),
    re.compile(r"://([^/\s@]+)@"),
    re.compile(r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"),
    re.compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{8,})"),
)
# A setting within a string: a flag, or a line of an embedded configuration file.
_SETTING = re.compile(
    rf"(?:{_WORD})[\w.-]*[\"']?(?:=|: +)(?:[|>]-?\n\s*)?[\"']?([^\s\"']+(?: [^\s\"'-]+)*)",
    re.IGNORECASE,
)
#: A shorter secret is hidden where it is set, but is too common a text to hide everywhere.
_DISTINCT = 6


def without_secrets(value: Any, secret: bool = False) -> Any:
    """A copy of Helm values in which each secret is hidden."""
    if isinstance(value, dict):
        return {
            key: without_secrets(item, secret or _names(value, key)) for key, item in value.items()
        }
    if isinstance(value, list):
        return [without_secrets(item, secret or flagged) for item, flagged in _arguments(value)]
    if secret and value not in (None, "") and not isinstance(value, bool):
        return HIDDEN
    return _hide(value, (*_IN_TEXT, _SETTING)) if isinstance(value, str) else value


def secrets_in(value: Any, hidden: Any = None) -> Iterator[str]:
    """What `without_secrets` hides, so that it can be hidden wherever else it turns up."""
    hidden = without_secrets(value) if hidden is None else hidden
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, hidden[key])
    elif isinstance(value, list):
        for pair in zip(value, hidden, strict=True):
            yield from secrets_in(*pair)
    elif hidden == HIDDEN:
        yield str(value)
    elif hidden != value:
        yield from (found for form in (*_IN_TEXT, _SETTING) for found in form.findall(value))


def scrubbed(text: str, known: Iterable[str]) -> str:
    """A message, less these secrets and anything that has the form of one."""
    for secret in known:
        text = text.replace(secret, HIDDEN) if len(secret) >= _DISTINCT else text
    return _hide(text, _IN_TEXT)


def _names(mapping: dict[Any, Any], key: object) -> bool:
    """Whether this key names a secret. An environment variable's name is beside its value."""
    return bool(_NAME.search(str(mapping.get("name", "") if key == "value" else key)))


def _arguments(items: list[Any]) -> Iterator[tuple[Any, bool]]:
    """Each item, and whether it follows a flag such as `--token`."""
    for before, item in zip([None, *items], items, strict=False):
        flag = isinstance(before, str) and before.startswith("-") and "=" not in before
        yield item, flag and bool(_NAME.search(str(before)))


def _hide(text: str, forms: Iterable[re.Pattern[str]]) -> str:
    def hide(found: re.Match[str]) -> str:
        whole = found.string
        return whole[found.start() : found.start(1)] + HIDDEN + whole[found.end(1) : found.end()]

    for form in forms:
        text = form.sub(hide, text)
    return text
