"""Write schemas/: a JSON Schema for each JSON report and for shapes, made from their dataclasses.

Run this after a change to one of them. A new report is one line of `REPORTS`.
"""

import json
from dataclasses import MISSING, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from gpulab.audit.compare import Row
from gpulab.audit.findings import Audit
from gpulab.check.findings import CheckReport
from gpulab.fractions.listing import FractionRow
from gpulab.fractions.migrate.findings import FileFinding
from gpulab.fractions.record import Order
from gpulab.fractions.upgrade.runbook import PlannedStep
from gpulab.hardware.fake_node import EFFECTS, Taint
from gpulab.hardware.pools import MAX_COUNT, MAX_NODES, Pool
from gpulab.hardware.shape import Shape
from gpulab.labs.status import Hidden, View
from gpulab.learn.course import Progress
from gpulab.observe.picture import WorkloadRow
from gpulab.plan.when import Answer
from gpulab.replay.results import Replay
from gpulab.report.plan import PlanDocument
from gpulab.runner.results import Report, Tally

FOLDER = Path(__file__).resolve().parents[1] / "schemas"


def model(name: str, base: type | None = None, /, **keys: Any) -> type:
    """A mapping with the fields of the dataclass `base`, and with these keys added or retyped."""
    types, optional = keys, {}
    if base:
        types = get_type_hints(base, include_extras=True) | keys
        defaults = {each.name: (each.default, each.default_factory) for each in fields(base)}
        optional = {key: None for key, given in defaults.items() if given != (MISSING, MISSING)}
    rows = [(key, kind, field(default=optional.get(key, MISSING))) for key, kind in types.items()]
    return make_dataclass(name, rows, kw_only=True)


_Check = model(
    "Check",
    subject=str,
    found=str,
    mend=str | None,
    where=str | None,
    status=Literal["passed", "failed", "not checked"],
)
_Finding = model("FileFinding", FileFinding, file=str, level=Literal["change", "warning", "person"])
_Files = model("Files", files=int, findings=list[_Finding], errors=list[str])
_Stopped = model(
    "StoppedWorkload",
    kind=str,
    namespace=str | None,
    name=str,
    folder=str | None,
    form=str | None,
    resubmitted=bool,
)

#: For each file, the dataclass whose fields are the keys of that report.
REPORTS = {
    "audit": Audit,
    "check": CheckReport,
    "compare": model(
        "Comparison",
        component=str,
        versions=list[str],
        rows=list[model("Row", Row, differs=bool, compared=bool)],
    ),
    "fractions-check": model("Checks", checks=list[_Check]),
    "fractions-list": model(
        "Listing", _Files, fractions=list[model("Fraction", FractionRow, file=str)]
    ),
    "fractions-migrate": model("Migration", _Files, applied=bool),
    "fractions-runbook": model("Runbook", order=Order, steps=list[PlannedStep]),
    "fractions-upgrade": model(
        "Upgrade",
        order=Order,
        folder=str,
        done=list[str],
        problems=list[str],
        unavailable_seconds=float | None,
        workloads=list[_Stopped],
        checks=list[_Check],
    ),
    "plan": PlanDocument,
    "replay": Replay,
    "run": model("Run", Report, tallies=list[Tally]),
    "status": model(
        "LabStatus",
        View,
        lab=str,
        inventory=str,
        kubeconfig=str,
        versions=dict[str, str],
        problems=dict[str, str],
    ),
    "when": Answer,
    "why": model("Why", workloads=list[WorkloadRow], hidden=list[Hidden]),
}
#: The reports that are lists, and so have no `schema` key.
COURSE = list[model("Exercise", Progress, name=str, title=str)]
LIBRARY = list[model("Scenario", name=str, summary=str, needs=list[str], control=bool)]


def _shape() -> Any:
    def count(least: int, most: int = MAX_COUNT) -> Any:
        return Annotated[int, Field(ge=least, le=most)]

    counts = {each.name: count(1) for each in fields(Shape) if each.name != "name"}
    taint = model("Taint", Taint, effect=Literal[EFFECTS])
    pool = model(
        "Pool",
        Pool,
        nodes=count(0, MAX_NODES),
        gpus=count(0),
        nodes_per_rack=count(1) | None,
        racks_per_block=count(1) | None,
        taints=list[taint | str],
    )
    versioned = make_dataclass("Versioned", [("version", int, 1)])  # it may be left out
    pools = Annotated[list[pool], Field(min_length=1)]
    return model("Version1", versioned, version=Literal[1], **counts) | model(
        "Version2", versioned, version=Literal[2], pools=pools
    )


class _Generator(GenerateJsonSchema):
    """Leaves out what is Python's alone: docstrings, defaults, and titles made from names."""

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        found = super().generate(schema, mode)
        for definition in (found, *found.get("$defs", {}).values()):
            definition.pop("title", None)
            definition.pop("description", None)
        return {"$schema": self.schema_dialect, **found}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def _generate(kind: Any, **config: Any) -> dict[str, Any]:
    adapter = TypeAdapter(kind, config=ConfigDict(**config) if config else None)
    return adapter.json_schema(schema_generator=_Generator)


def files() -> dict[str, str]:
    """The name and the text of each file."""
    schemas = {
        name: _generate(model(name, kind, schema=Literal[1])) for name, kind in REPORTS.items()
    }
    schemas["list"] = _generate(LIBRARY)
    schemas["learn"] = _generate(COURSE)
    schemas["shape"] = _generate(_shape(), extra="forbid")
    return {f"{name}.json": json.dumps(found, indent=2) + "\n" for name, found in schemas.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.json"):
        old.unlink()
    for name, text in files().items():
        (FOLDER / name).write_text(text, "utf-8")
