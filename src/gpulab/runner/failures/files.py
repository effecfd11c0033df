"""A saved failure on disk: its files, without secrets, and its folder beside the labs."""

import base64
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from gpulab.documents import Obj, dig
from gpulab.documents.stored import write_stored
from gpulab.kube.objects import Kind
from gpulab.runner.failures.collect import FailureData
from gpulab.runner.redaction import scrubbed, without_secrets
from gpulab.support.paths import home, write_private

MIB = 2**20
_OBJECTS_BYTES = 2 * MIB
#: Less than is read of a log, so that a secret that the read cut in two is not in the file.
_TEXT_BYTES = MIB // 2

_VERSION = 1
MOST_FOLDERS = 50
MOST_BYTES = 16 * MIB
#: A folder that its user has renamed does not match, and so is never removed.
_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[a-z0-9-]*-[0-9a-f]{4}")


@dataclass(frozen=True)
class File:
    path: str
    content: bytes
    #: The content was truncated to fit.
    cut: bool = False


def known_secrets(found: FailureData, values: list[Obj]) -> list[str]:
    """The texts to hide wherever they occur, longest first. `values` are the user's Helm values."""
    secrets: set[str] = set()
    without_secrets([values, found.objects], secrets)
    for secret in found.secrets:
        for encoded in dig(secret, "data", default={}).values():
            text = base64.b64decode(encoded).decode(errors="replace")
            secrets.update((encoded, text, *map(str.strip, text.splitlines())))
    return sorted(secrets, key=len, reverse=True)


def redacted(value: Any, secrets: Sequence[str]) -> Any:
    """A copy without these secrets, or anything that has the name or the form of one."""

    def scrub(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: scrub(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return list(map(scrub, item))
        return scrubbed(item, secrets) if isinstance(item, str) else item

    return without_secrets(scrub(value), set())


def render(found: FailureData, secrets: Sequence[str]) -> Iterator[File]:
    """The files to save, the most useful first."""
    if found.events:
        lines = sorted(map(_event_line, found.events))
        yield _tail_file("events.txt", "".join(redacted(line, secrets) for line in lines))
    by_kind: dict[Kind, list[Obj]] = {}
    for obj in found.objects:
        by_kind.setdefault(Kind.of(obj), []).append(obj)
    for kind, objects in by_kind.items():
        yield _documents(f"objects/{kind}.yaml", objects, secrets)
    if found.controller_pods:
        yield _documents("controller-pods.yaml", found.controller_pods, secrets)
    for stem, text in found.logs.items():
        yield _tail_file(f"logs/{stem}.log", redacted(text, secrets))


def _event_line(event: Obj) -> str:
    # The two APIs for events fill in different fields.
    last = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    when = last or event.get("eventTime") or event["metadata"]["creationTimestamp"]
    count = dig(event, "series", "count") or event.get("count") or 1
    about = event["involvedObject"]
    subject = "/".join(filter(None, (about.get("namespace"), about.get("name"))))
    said = " ".join(event.get("message", "").split()) + (f" ({count} times)" if count > 1 else "")
    columns = (when, event.get("type"), f"{about.get('kind')} {subject}", event.get("reason"), said)
    return "  ".join(filter(None, columns)) + "\n"


def _documents(path: str, objects: Iterable[Obj], secrets: Sequence[str]) -> File:
    """A YAML file of as many whole objects as fit."""
    content = bytearray()
    for obj in objects:
        head = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
        document = yaml.dump(
            redacted(head | obj, secrets),
            Dumper=yaml.CSafeDumper,
            explicit_start=True,
            sort_keys=False,
            encoding="utf-8",
        )
        if len(content) + len(document) > _OBJECTS_BYTES:
            return File(path, bytes(content), cut=True)
        content += document
    return File(path, bytes(content))


def _tail_file(path: str, text: str) -> File:
    """A file of as many of the text's last lines as fit."""
    content = text.encode()
    if len(content) <= _TEXT_BYTES:
        return File(path, content)
    return File(path, content[-_TEXT_BYTES:].partition(b"\n")[2], cut=True)


def write_folder(
    name: str, about: Mapping[str, object], files: Iterable[File], missing: Sequence[str]
) -> Path:
    """Make a folder of these files and their index, and remove the oldest folders."""
    now, root = datetime.now(UTC), home() / "failures"
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    stamp = f"{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z"
    folder = root / f"{stamp}-{stem}-{secrets.token_hex(2)}"
    root.mkdir(parents=True, exist_ok=True, mode=0o700)
    _remove_oldest(root)
    folder.mkdir(mode=0o700)
    listed, missing, room = [], list(missing), MOST_BYTES
    for file in files:
        if len(file.content) > room:
            missing.append(f"{file.path}: it would take the folder past {MOST_BYTES // MIB} MiB")
            continue
        room -= len(file.content)
        write_private(folder / file.path, file.content)
        listed.append({"path": file.path, "bytes": len(file.content), "cut": file.cut})
    index = {**about, "time": now.isoformat(timespec="seconds"), "files": listed}
    write_stored(folder / "index.json", _VERSION, {"schema": 1, **index, "missing": missing})
    return folder


def _remove_oldest(root: Path) -> None:
    ours = sorted((path for path in root.iterdir() if _NAME.fullmatch(path.name)), reverse=True)
    for folder in ours[MOST_FOLDERS - 1 :]:
        shutil.rmtree(folder, ignore_errors=True)  # another lab may be removing it too
