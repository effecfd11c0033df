"""Programs built from pinned Go modules.

Each upstream project is the sole dependency of a wrapper module of its own, so it keeps the
dependency versions that its authors tested. The wrappers of the default pins are committed, with
their checksums, in cluster/locks/go. Any other pin gets a wrapper made on the spot.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gpulab.artifacts import conda
from gpulab.artifacts.cache import Entry
from gpulab.documents import Obj
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import fingerprint
from gpulab.support import progress
from gpulab.support.errors import LabError, last_lines
from gpulab.support.paths import DATA, cache
from gpulab.support.processes import CommandFailed, run, spawn

LOCKS = DATA / "cluster" / "locks" / "go"
_WRAPPER_FILES = ("go.mod", "go.sum")
# No debugging tables: they cost build time and nobody steps through these programs.
_FLAGS = ("-trimpath", "-gcflags=all=-dwarf=false", "-ldflags=-s -w")
_REPORT_EVERY = 20.0


@dataclass(frozen=True)
class Module:
    #: The name of its pin.
    name: str
    path: str
    #: Each program's name, and its main package within the module.
    programs: Mapping[str, str]
    #: Roughly what a first build takes on two cores.
    minutes: int
    #: Folders that ship in the module and are kept beside the programs, such as a chart.
    files: Mapping[str, str] = field(default_factory=dict)
    tags: str = ""
    #: Published versions for the modules that upstream replaces with folders of its own.
    siblings: Mapping[str, str] = field(default_factory=dict)

    def entry(self, spec: LabSpec) -> Entry:
        return self.at(spec.pin(self.name), spec.pin("go"))

    def at(self, version: str, go: str) -> Entry:
        parts = self.path, self.programs, self.files, self.tags, self.siblings
        recipe = fingerprint(*parts, _FLAGS, go, conda.subdir())
        return Entry(self.name, version, recipe, partial(_build, self, version, go))

    def package(self, program: str) -> str:
        return f"{self.path}/{self.programs[program]}".rstrip("/")


class Toolchain:
    """The pinned `go`, working in one wrapper module and with caches of gpulab's own."""

    def __init__(self, version: str, folder: Path) -> None:
        self.program = conda.GO.at(version).ensure() / "go" / "bin" / "go"
        self.folder = folder
        # The user's proxy and checksum settings stay; what would change the build does not.
        dropped = ("GOROOT", "GOOS", "GOARCH", "GOEXPERIMENT", "GO111MODULE")
        self.env = {key: value for key, value in os.environ.items() if key not in dropped} | {
            "GOCACHE": str(cache() / "go" / "build"),
            "GOMODCACHE": str(cache() / "go" / "mod"),
            "GOPATH": str(cache() / "go" / "path"),
            "GOFLAGS": "-modcacherw -buildvcs=false",
            "GOTOOLCHAIN": "local",
            "GOWORK": "off",
            "CGO_ENABLED": "0",
        }

    def __call__(self, *arguments: str) -> bytes:
        return run([self.program, *arguments], self.env, self.folder)

    def download(self, module: Module, version: str) -> Obj:
        found: Obj = json.loads(self("mod", "download", "-json", f"{module.path}@{version}"))
        return found

    def dependencies(self, module: Module, *options: str) -> list[bytes]:
        if not (packages := list(map(module.package, module.programs))):
            return []
        return self("list", *options, "-deps", f"-tags={module.tags}", *packages).split()


def write_wrapper(go: Toolchain, module: Module, version: str) -> None:
    """Make the wrapper for any version of a module."""
    go("mod", "init", f"gpulab.dev/{module.name}")
    upstream = json.loads(go("mod", "edit", "-json", go.download(module, version)["GoMod"]))
    # Go ignores the `replace` lines of a dependency, so the wrapper repeats them.
    replaced = {
        rule["Old"]["Path"]: f"{rule['New']['Path']}@{rule['New']['Version']}"
        for rule in upstream.get("Replace") or []
        if "Version" in rule["New"]
    } | {path: f"{path}@{sibling}" for path, sibling in module.siblings.items()}
    rules = [f"-replace={old}={new}" for old, new in replaced.items()]
    go("mod", "edit", f"-require={module.path}@{version}", *rules)
    go.dependencies(module, "-mod=mod")


def is_locked(module: Module, version: str) -> bool:
    sums = LOCKS / module.name / "go.sum"
    return sums.exists() and f"\n{module.path} {version} h1:" in f"\n{sums.read_text()}"


def _build(module: Module, version: str, go_version: str, folder: Path) -> None:
    go = Toolchain(go_version, folder)
    if module.programs:
        progress.say(
            f"Building {module.name} {version} from source: "
            f"about {module.minutes} min on two cores, the first time only"
        )
    try:
        if is_locked(module, version):
            for file in _WRAPPER_FILES:
                shutil.copyfile(LOCKS / module.name / file, folder / file)
        else:
            write_wrapper(go, module, version)
        _compile(go, module)
        source = Path(go.download(module, version)["Dir"])
    except CommandFailed as error:
        log = cache() / "logs" / f"{module.name}-{version}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(error.output)
        raise LabError(
            f"cannot build {module.name} {version}:\n{last_lines(error.output)}\n"
            f"  the whole log is in {log}"
        ) from None
    for name, inside in module.files.items():
        if not (source / inside).is_dir():
            raise LabError(f"{module.name} {version} does not ship {inside}; pin another version")
        shutil.copytree(source / inside, folder / name, copy_function=shutil.copyfile)


def _compile(go: Toolchain, module: Module) -> None:
    total = len(go.dependencies(module))
    started = reported = time.monotonic()
    lines: list[bytes] = []
    for program in module.programs:
        command: list[str | Path] = [go.program, "build", "-v", *_FLAGS, f"-tags={module.tags}"]
        command += ["-o", f"bin/{program}", module.package(program)]
        with spawn(command, env=go.env, cwd=go.folder, stderr=subprocess.PIPE) as process:
            try:
                for line in process.stderr or ():  # -v prints a line for each package
                    lines.append(line)
                    if time.monotonic() - reported > _REPORT_EVERY:
                        reported = time.monotonic()
                        done = f"{len(lines)} of at most {total} packages"
                        progress.say(f"  {module.name}: {done}, {reported - started:.0f} s")
                process.wait()
            finally:
                process.kill()
        if process.returncode:
            raise CommandFailed(command, b"".join(lines).decode(errors="replace"))
