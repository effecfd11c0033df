"""Keeping secrets out of pages and saved failures, which will be passed around.

A secret is recognised by its name or by its form. Any other secret is not hidden.
"""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

HIDDEN = "(hidden)"

_SECRET_WORD = (
    r"passw|passphrase|pwd|secret|token|credential|authorization|\bauth\b|bearer|"
    r"(?:api|access|private|licen[cs]e|account|client|ssh|signing|encryption|tls)[-_. ]?key|"
    r"[-_.]key\b|dockerconfig|kubeconfig-?data|connection-?string|\bdsn\b"
)
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
# In each pattern, the only group is the secret.
_IN_TEXT = (
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z))", re.DOTALL),
    re.compile(r"://([^/\s@]+)@"),
    re.compile(r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"),
    re.compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{8,})"),
)
# A setting within a string: a flag, or a line of an embedded configuration file.
_SETTING = re.compile(
    rf"(?:{_SECRET_WORD})[\w.-]*[\"']?(?:=|: +)(?:[|>]-?\n\s*)?[\"']?([^\s\"']+(?: [^\s\"'-]+)*)",
    re.IGNORECASE,
)
#: A shorter secret is hidden where it is set, but is too common a text to hide everywhere.
_MIN_SECRET_LENGTH = 6


def without_secrets(value: Any, found: set[str], secret: bool = False) -> Any:
    """A copy of values or objects with each secret hidden. The secrets are added to `found`."""
    if isinstance(value, dict):
        return {
            key: without_secrets(item, found, secret=secret or _is_secret_key(value, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            without_secrets(item, found, secret=secret or _is_secret_flag(before))
            for before, item in pairwise([None, *value])
        ]
    if secret and value not in (None, "") and not isinstance(value, bool):
        found.add(str(value))
        return HIDDEN
    if not isinstance(value, str):
        return value
    found.update(match for form in (*_IN_TEXT, _SETTING) for match in form.findall(value))
    return _hide(value, (*_IN_TEXT, _SETTING))


def scrubbed(text: str, known: Iterable[str]) -> str:
    """A message without these secrets, or anything that has the form of one."""
    for secret in known:
        text = text.replace(secret, HIDDEN) if len(secret) >= _MIN_SECRET_LENGTH else text
    return _hide(text, _IN_TEXT)


def _is_secret_key(mapping: dict[Any, Any], key: object) -> bool:
    """Whether this key names a secret. An environment variable's name is beside its value."""
    return bool(_SECRET_NAME.search(str(mapping.get("name", "") if key == "value" else key)))


def _is_secret_flag(item: object) -> bool:
    """Whether this is a flag such as `--token`, whose value is the next argument."""
    flag = isinstance(item, str) and item.startswith("-") and "=" not in item
    return flag and bool(_SECRET_NAME.search(str(item)))


def _hide(text: str, forms: Iterable[re.Pattern[str]]) -> str:
    def hide(found: re.Match[str]) -> str:
        whole = found.string
        return whole[found.start() : found.start(1)] + HIDDEN + whole[found.end(1) : found.end()]

    for form in forms:
        text = form.sub(hide, text)
    return text
