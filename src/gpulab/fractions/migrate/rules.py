"""Which annotations a request and a limit become, and which pairs have no safe answer.

What is said here of KAI comes from reading `VALIDATOR`. No form has been sent to its webhook.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from gpulab.fractions.migrate.findings import NeedsPerson

Form = Literal["guide", "kai"]

FRACTION = "gpu-fraction"
MEMORY = "gpu-memory"
CONTAINER_NAME = "gpu-fraction-container-name"
MEMORY_LIMIT_KEY = re.compile(r"nvidia\.com/container\..*\.gpu-memory\.limit")
#: The new requests and limits, for any container, and their shorthands.
NEW_KEY = re.compile(
    r"(?:(?:nvidia\.com|kai\.scheduler)/container\..*\.)?"
    r"gpu-(?:memory|fraction)(?:\.portion)?\.(?:request|limit)"
)
#: A new request or limit that names its container.
CONTAINER_KEY = re.compile(
    r"(?:nvidia\.com|kai\.scheduler)/container\.(.*)\.gpu-memory(?:\.portion)?\.(?:request|limit)"
)

_PORTION_LIMIT = "kai.scheduler/container.{}.gpu-memory.portion.limit"
MEMORY_LIMIT = "nvidia.com/container.{}.gpu-memory.limit"
MEMORY_REQUEST = "nvidia.com/container.{}.gpu-memory.request"
_LONGEST_NAME = 63
_MOST_DECIMALS = 5

_NUMBER = r"(?:0|[1-9][0-9]{0,30})(?:\.[0-9]*)?|\.[0-9]+"
_DECIMAL = re.compile(_NUMBER)
_WHOLE = re.compile(r"[1-9][0-9]{0,30}")
_QUANTITY = re.compile(rf"({_NUMBER})(?:([KMGTPE]i|[mkMGTPE])|[eE]([-+]?[0-9]{{1,2}}))?")
_UNITS = {"m": Decimal("0.001"), None: Decimal(1)}
_UNITS |= {unit: Decimal(1000**power) for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": Decimal(1024**power) for power, unit in enumerate("KMGTPE", 1)}
_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?")
_TEMPLATED = re.compile(r"\{\{|\{%|<%|\$[({A-Za-z_]")

VALIDATOR = (
    "(read, not run: pkg/common/resources/gpu_sharing_validation.go "
    "in kai-scheduler/KAI-Scheduler at d7acf7d)"
)
PAIR_REFUSED = (
    f"KAI refuses {MEMORY} beside this limit {VALIDATOR}; "
    "--form kai writes the pair that it accepts"
)
_PORTION_REFUSED = (
    f"KAI may refuse {FRACTION} once its binder turns the portion limit into a size limit "
    f"{VALIDATOR}; try one pod, and if it does not bind, give the request and the limit as sizes"
)
_SAME_UNITS = "use sizes for both, or portions for both"
#: The warnings that say that KAI refuses a form, or may.
REFUSALS = (PAIR_REFUSED, _PORTION_REFUSED)


@dataclass(frozen=True)
class Annotations:
    #: None where the request alone gives the same limit.
    limit: tuple[str, str] | None
    #: What takes the place of the request, if anything does.
    request: tuple[str, str] | None
    warnings: list[str]
    #: Whether the limit is above the request.
    bursts: bool


def is_templated(value: str) -> bool:
    return bool(_TEMPLATED.search(value))


def require_literal(what: str, value: str | None) -> str:
    """Return the value. Raises if it is empty, or a template expression."""
    if not value:
        raise NeedsPerson(f"{what} has no literal value; set one")
    if is_templated(value):
        raise NeedsPerson(f"{what} is a template expression ({value!r}); edit the template by hand")
    return value


def check_request(key: str, request: str) -> None:
    if key == FRACTION and not (_DECIMAL.fullmatch(request) and 0 < Decimal(request) < 1):
        raise NeedsPerson(f"{FRACTION} is {request!r}; make it a decimal between 0 and 1")
    if key == MEMORY and not _WHOLE.fullmatch(request):
        raise NeedsPerson(f"{MEMORY} is {request!r}; make it a whole number of MiB")


def translate(form: Form, container: str, key: str, request: str, limit: str) -> Annotations:
    """What the request `key: request` and the variable's value `limit` become."""
    if not _LABEL.fullmatch(container):
        raise NeedsPerson(f"{container!r} is not a valid container name; correct it")
    check_request(key, request)
    if key == FRACTION:
        return _translate_portion(container, request, limit)
    return _translate_memory(form, container, request, limit)


def _translate_portion(container: str, request: str, limit: str) -> Annotations:
    # A portion has one form. To write it as sizes would take the size of the card.
    if not _DECIMAL.fullmatch(limit) or Decimal(limit) > 1:
        size = size_in_bytes(limit)
        if size is not None and size >= 1000:
            raise NeedsPerson(
                f"the limit {limit} is a size, but {FRACTION} is a portion; {_SAME_UNITS}"
            )
        raise NeedsPerson(f"the limit {limit!r} is not a portion; make it a decimal below 1")
    if Decimal(limit) == 1:
        raise NeedsPerson("a portion limit of 1 is no longer legal; choose one below 1")
    if Decimal(limit) < Decimal(request):
        raise NeedsPerson(f"the limit {limit} is below the request {request}; raise or remove it")
    if Decimal(limit) == Decimal(request):  # KAI wants a greater limit, or none
        return Annotations(None, None, [], bursts=False)
    if len(limit.partition(".")[2]) > _MOST_DECIMALS:
        raise NeedsPerson(f"the limit {limit} has more than {_MOST_DECIMALS} decimals; round it")
    key = _annotation_key(_PORTION_LIMIT, container)
    return Annotations((key, limit), None, [_PORTION_REFUSED], bursts=True)


def _translate_memory(form: Form, container: str, request: str, limit: str) -> Annotations:
    if (size := size_in_bytes(limit)) is None:
        raise NeedsPerson(f"the limit {limit!r} is not a quantity; write it like 2500M or 4Gi")
    bare = _DECIMAL.fullmatch(limit)
    if bare and 0 < size <= 1:
        raise NeedsPerson(f"the limit {limit} is a portion, but {MEMORY} is a size; {_SAME_UNITS}")
    if size < int(request) * 10**6:
        unit = " (a bare number is bytes)" if bare else ""
        raise NeedsPerson(
            f"the limit {limit}{unit} is below the request of {request} MiB; raise or remove it"
        )
    warnings = [PAIR_REFUSED] if form == "guide" else []
    if size < int(request) * 2**20:
        ambiguity = (
            f"the limit {limit} is below the request of {request} MiB, which older releases read "
            f"as {request} MB; raise the limit to {request}Mi or more"
        )
        if form == "kai":  # which spells the request in Mi, and so would settle the doubt
            raise NeedsPerson(ambiguity)
        warnings.append(ambiguity)
    renamed = (
        (_annotation_key(MEMORY_REQUEST, container), f"{request}Mi") if form == "kai" else None
    )
    bursts = size > int(request) * 2**20
    return Annotations(
        (_annotation_key(MEMORY_LIMIT, container), limit), renamed, warnings, bursts=bursts
    )


def size_in_bytes(quantity: str) -> Decimal | None:
    if found := _QUANTITY.fullmatch(quantity):
        return Decimal(found[1]).scaleb(int(found[3] or 0)) * _UNITS[found[2]]
    return None


def _annotation_key(pattern: str, container: str) -> str:
    room = _LONGEST_NAME - len(pattern.format("").partition("/")[2])
    if len(container) > room:
        raise NeedsPerson(
            f"the annotation's name would exceed {_LONGEST_NAME} characters; shorten the "
            f"container's name '{container}' from {len(container)} to {room}"
        )
    return pattern.format(container)
