"""How far an upgrade has come (`upgrade.json`). It is written before each change."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from gpulab.documents.stored import read_stored, write_stored
from gpulab.kube.objects import Ref
from gpulab.provision.checks import Check
from gpulab.spec.lab import Choices, LabSpec
from gpulab.support.paths import home
from gpulab.support.validation import parser

Order = Literal["stack-first", "platform-first"]

_VERSION = 1
_FILE = "upgrade.json"
#: In a lab's folder, a link to the folder of its last upgrade. That folder outlives the lab.
_LINK = "fractions-upgrade"


@dataclass
class StoppedWorkload:
    """A workload that the upgrade has stopped, or has asked someone to suspend."""

    ref: Ref
    uid: str
    #: How many of its fractions ran.
    running: int
    #: Where its manifests are, within the upgrade's folder. None for a native workload.
    folder: str | None
    #: The file that was submitted again.
    form: str | None = None
    #: It is in the cluster again: submitted by gpulab, or by someone else if `form` is None.
    resubmitted: bool = False


@dataclass
class Record:
    order: Order
    #: The UID of kube-system.
    cluster: str
    #: The pins and values for the platform's step, and those for the GPU stack.
    choices: Choices = field(default_factory=Choices)
    #: The names of the steps that have ended.
    done: list[str] = field(default_factory=list)
    workloads: list[StoppedWorkload] = field(default_factory=list)
    #: When the first workload was stopped, and when all ran again, in seconds since 1970.
    stopped_at: float | None = None
    resumed_at: float | None = None
    #: Each Job that the upgrade has parted from its CronJob, and that CronJob.
    jobs: list[tuple[Ref, Ref]] = field(default_factory=list)
    #: What the probe pods found. Once the workloads are back, no GPU may be free for another.
    probes: list[Check] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / _FILE).exists():
            return None
        fix = "submit the manifests beside it by hand, and start again with another --folder"
        return read_stored(folder / _FILE, _VERSION, parser(cls), fix)

    def write(self, folder: Path) -> None:
        write_stored(folder / _FILE, _VERSION, asdict(self))

    @property
    def is_finished(self) -> bool:
        return "verify" in self.done

    @property
    def is_past_resubmission(self) -> bool:
        """Nothing is left to stop, upgrade or submit, though a check may have failed."""
        return self.is_finished or "resubmit" in self.done


def last_folder(spec: LabSpec) -> Path | None:
    """The folder of the lab's last upgrade."""
    link = spec.folder / _LINK
    return link.resolve() if link.exists() else None


def new_folder(spec: LabSpec) -> Path:
    return home() / "upgrades" / f"{spec.name}-{datetime.now(UTC):%Y%m%d-%H%M%S}"


def remember_folder(spec: LabSpec, folder: Path) -> None:
    staged = spec.folder / f".{_LINK}"
    staged.unlink(missing_ok=True)
    staged.symlink_to(folder)
    staged.replace(spec.folder / _LINK)
