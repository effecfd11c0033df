"""What each run has put in a lab. Written before each change, so a killed run can be undone.

The file is one JSON document. Each later line lists more objects, so that adding one costs the same
however many there are.
"""

from __future__ import annotations

import json
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.documents import Obj
from gpulab.documents.stored import read_stored, write_stored
from gpulab.kube.objects import Ref
from gpulab.spec.lab import LabSpec
from gpulab.support.validation import parser

_VERSION = 2


@dataclass
class Journal:
    path: Path
    scenario: str
    #: The components that must be running for the run's objects to be deleted.
    components: list[str]
    #: Left on purpose, by `--keep`.
    kept: bool = False
    objects: list[Ref] = field(default_factory=list)
    #: For each edit of a node, oldest first: its name, and the patches that undo the edit.
    node_edits: list[Obj] = field(default_factory=list)
    #: Each controller that is stopped now: its Deployment, and the replicas that it had.
    outages: list[Obj] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The objects in the file. None unless that is known to end in a whole line.
        self._written: set[Ref] | None = None

    @classmethod
    def begin(cls, spec: LabSpec, scenario: str) -> Journal:
        stem = re.sub(r"[^a-z0-9]+", "-", scenario.lower())[:40].strip("-") or "scenario"
        path = spec.folder / "runs" / f"{stem}-{secrets.token_hex(2)}.json"
        journal = cls(path, scenario, list(spec.components))
        journal.save()
        return journal

    @property
    def namespace(self) -> str:
        """The run's fresh namespace."""
        return self.path.stem

    def add(self, refs: list[Ref]) -> None:
        """Record these objects. A change to any other field needs `save`."""
        if (written := self._written) is None or not self.path.exists():
            self.objects = list(dict.fromkeys([*self.objects, *refs]))
            self.save()
        elif added := [ref for ref in dict.fromkeys(refs) if ref not in written]:
            self.objects += added
            self._written = None
            with self.path.open("a") as file:
                file.write(json.dumps([ref.row() for ref in added]) + "\n")
                file.flush()
                os.fsync(file.fileno())
            written.update(added)
            self._written = written

    def save(self) -> None:
        """Replace the whole file, in one step."""
        body = {
            "scenario": self.scenario,
            "components": self.components,
            "kept": self.kept,
            "objects": [ref.row() for ref in self.objects],
            "node_edits": self.node_edits,
        }
        if self.outages:
            body["outages"] = self.outages
        write_stored(self.path, _VERSION, body)
        self._written = set(self.objects)


def journals(spec: LabSpec) -> list[Journal]:
    """The runs that are not yet cleaned up."""
    return [_read(path) for path in sorted((spec.folder / "runs").glob("*.json"))]


def _read(path: Path) -> Journal:
    def build(body: Obj) -> Journal:
        body["objects"] = list(map(Ref.from_row, body["objects"]))
        return parser(Journal)(vars(Journal(path, **body)))

    fix = "delete it, or start afresh with `gpulab down`"
    return read_stored(path, _VERSION, build, fix, _parse)


def _parse(content: bytes) -> Obj:
    text = content.decode("utf-8-sig").lstrip()
    body, end = json.JSONDecoder().raw_decode(text)
    # A run that was killed before it ended a line has made none of that line's objects.
    *lines, _unended = text[end:].split("\n")
    for line in filter(str.strip, lines):
        body["objects"] += json.loads(line)
    return dict(body)
