"""What Kubernetes takes as a name, a label and a quantity, checked before a lab is touched."""

import re
from collections.abc import Mapping

from gpulab.support.errors import InputError

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_WORD = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")
_WORD_RULE = "up to 63 letters, digits and inner '-', '_' and '.'"
_QUANTITY = re.compile(r"(\d{1,19}(\.\d{1,9})?|\.\d{1,9})([KMGTPE]i|[mkMGTPE]|[eE]\d)?", re.ASCII)
_BINARY_SIZE = re.compile(r"([\d.]+)\s?([kmgtp])ib?", re.IGNORECASE)


class InvalidField(InputError, ValueError):
    """A value that a shape cannot have. `keys` lead to it, so that a file can name its line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def size_spelling(size: str) -> str:
    """`80 GiB` and `80gi` as Kubernetes spells them. `80GB` stays: it may mean 80Gi or 80G."""
    found = _BINARY_SIZE.fullmatch(size)
    return f"{found[1]}{found[2].upper()}i" if found else re.sub(r"\s(?=[kMGTP]$)", "", size)


def product_spelling(product: str) -> str:
    """nvidia-smi prints spaces where the label has hyphens."""
    return "-".join(product.split())


def is_quantity(text: str) -> bool:
    return bool(_QUANTITY.fullmatch(text))


def is_label_value(text: str) -> bool:
    return bool(_WORD.fullmatch(text))


def check_name(what: str, name: object, longest: int) -> None:
    if not isinstance(name, str):
        raise InvalidField(f"the name of a {what} must be text; put it in quotes", "name")
    if len(name) > longest:
        raise InvalidField(f"the name of a {what} has at most {longest} characters", "name")
    if not _SUBDOMAIN.fullmatch(name):
        fix = "use a-z, 0-9 and inner hyphens"
        if _SUBDOMAIN.fullmatch(name.lower()):
            fix = f"the names of nodes are in lower case, so write '{name.lower()}'"
        raise InvalidField(f"{name!r} cannot name a {what}: {fix}", "name")


def check_count(key: str, count: object, least: int, most: int) -> None:
    if type(count) is not int or count < least:
        raise InvalidField(f"{key} must be a whole number, {least} or more, with no quotes", key)
    if count > most:
        raise InvalidField(f"{key} is too large; the limit is {most}", key)


def check_key(what: str, key: object, *keys: str | int) -> None:
    """The key of a label or a taint, or the name of a resource."""
    prefix, slash, word = str(key).rpartition("/")
    has_good_prefix = not slash or (len(prefix) <= 253 and _SUBDOMAIN.fullmatch(prefix))
    if not (isinstance(key, str) and has_good_prefix and _WORD.fullmatch(word)):
        rule = f"use {_WORD_RULE}, after an optional lower-case prefix such as example.com/"
        raise InvalidField(f"{key!r} cannot be {what}: {rule}", *keys)


def check_value(what: str, value: object, *keys: str | int) -> None:
    """The value of a label or a taint."""
    if not isinstance(value, str):
        raise InvalidField(f"{what} must be text; put it in quotes", *keys)
    if value and not is_label_value(value):
        raise InvalidField(f"{value!r} cannot be {what}: use {_WORD_RULE}", *keys)


def check_labels(labels: object) -> None:
    if not isinstance(labels, Mapping):
        raise InvalidField("labels must be a mapping, such as {team: research}", "labels")
    for key, value in labels.items():
        check_key("a label's key", key, "labels", key)
        check_value(f"the value of the label {key}", value, "labels", key)


def check_quantity(what: str, quantity: object, example: str, *keys: str | int) -> None:
    if type(quantity) not in (str, int, float) or not is_quantity(str(quantity)):
        message = f"{what} must be a Kubernetes quantity such as {example}, not {quantity!r}"
        raise InvalidField(message, *keys)
