"""The `local` target."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

from gpulab.artifacts import conda, sources
from gpulab.components.base import Component
from gpulab.components.registry import in_order
from gpulab.hardware.shape import Shape
from gpulab.provision import checks
from gpulab.provision.checks import Check
from gpulab.spec.lab import ConvergeRequest, LabSpec, Source
from gpulab.support.paths import cache, home
from gpulab.targets.local import clock, etcd, lifecycle, programs, sandbox
from gpulab.targets.local.lifecycle import LabFiles, read_json
from gpulab.targets.target import FAKE_NODES, RESHAPE, LabClock, Origins, Target

_PLATFORMS = ("linux-64", "linux-aarch64")
_NO_WORKERS = Shape("none", 0, 0, 0, 0)


class LocalTarget(Target):
    features = frozenset({FAKE_NODES, RESHAPE})
    settings: ClassVar[Mapping[str, Any]] = {"chart_source": str}

    def __init__(self, spec: LabSpec) -> None:
        super().__init__(spec)
        self.files = LabFiles(spec.folder)

    def cluster(self, request: ConvergeRequest) -> None:
        from gpulab.provision import state
        from gpulab.targets.local import operations

        spec = self.spec
        if conda.subdir() in _PLATFORMS:  # on any other, the checks stop the deploy
            programs.choose_sources(spec)
        for entry in programs.entries(spec):
            state.cached(spec, entry, name=f"Cache {entry}")
        # Before the cluster, so that the controllers in a saved state start along with it.
        for component in in_order(spec.components):
            operations.host_programs(spec, component, name=f"Run {component.name} on this machine")
        plan = programs.plan(spec)
        operations.control_plane(spec, plan, self._state, name="Start the control plane")
        operations.nodes(spec, name=f"Make {spec.shape.nodes} workers with fake GPUs")
        operations.runtime_class(spec, name="Make the RuntimeClass of the fake GPUs")

    def install(self, component: Component) -> None:
        from gpulab.provision import controllers, helm
        from gpulab.targets.local import operations

        spec, name, chart = self.spec, component.name, programs.host_chart(self.spec, component)
        operations.host_namespace(spec, component, name=f"Make {component.namespace}")
        helm.release(spec, component, chart, name=f"Install {name} {chart.version}")
        operations.programs_current(spec, component, name=f"Restart {name}'s outdated programs")
        controllers.ready(spec, component, name=f"Wait for {name} to answer")

    def fetch(self, component: Component) -> None:
        programs.choose_sources(self.spec)
        for entry in programs.entries(self.spec):
            entry.ensure()

    def conclude(self) -> None:
        from gpulab.targets.local import operations

        operations.state_saved(self.spec, self._state, name="Save the state of a new lab")

    @cached_property
    def _state(self) -> etcd.SavedState:
        """The saved state that the lab starts from, or leaves.

        A lab with the user's own values or chart has none: they may hold secrets.
        """
        chosen = self.spec.choices
        own = chosen.values or chosen.charts or chosen.programs
        wanted = not own and not os.environ.get("GPULAB_FRESH")
        spec, keeps_workers = self.spec, isinstance(self.spec.shape, Shape)
        if not keeps_workers:
            # Such nodes may be a real cluster's, so they stay out, and all such labs share a state.
            spec = replace(spec, shape=_NO_WORKERS)
            wanted &= not any(component.on_workers for component in in_order(spec.components))
        file = etcd.state_file(programs.state_key(spec)) if wanted else None
        return etcd.SavedState(file, keeps_workers=keeps_workers)

    def unavailable(self, component: Component) -> str | None:
        if conda.subdir() in _PLATFORMS and self.spec.source is not Source.BUILD:
            programs.choose_sources(self.spec)  # so that one wait for the registries serves all
        return sources.unavailable(self.spec, programs.candidates(self.spec, component))

    def origins(self) -> Origins:
        return programs.origins(self.spec)

    def checks(self) -> list[Check]:
        if (platform := conda.subdir()) not in _PLATFORMS:
            fix = "`local` needs Linux on x86-64 or Arm; use gpulab's Dockerfile, or `-i kind`"
            return [Check("platform", platform, fix)]
        missing = [entry for entry in programs.entries(self.spec) if not entry.is_complete()]
        pending = ", ".join(map(str, missing))
        running = bool(self.files.supervisors())
        return [
            Check("platform", platform),
            *self._sandboxes(),
            checks.memory_check(0 if running else 1.5),
            checks.disk_check("GPULAB_HOME", home(), 0.5),
            checks.disk_check("GPULAB_CACHE", cache(), programs.gib_needed(self.spec, missing)),
            Check("tools", f"yet to fetch or build: {pending}" if missing else "cached"),
        ]

    def _sandboxes(self) -> list[Check]:
        components = in_order(self.spec.components)
        needing = ", ".join(c.name for c in components if any(p.sandboxed for p in c.programs))
        if not needing:
            return []
        why = sandbox.not_ready_reason()
        fix = (
            f"allow user namespaces, for {needing}. In a container: docker run --security-opt "
            "seccomp=unconfined --security-opt apparmor=unconfined. On Ubuntu: sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0. Or run the lab with `-i kind`"
        )
        return [Check("user namespaces", why or "allowed", fix if why else None)]

    @property
    def clock(self) -> LabClock | None:
        return None if clock.refusal() else clock.LocalClock(self.files)

    def fixed_clock_reason(self) -> str | None:
        return clock.refusal()

    def suspension_check(self) -> Callable[[], str | None]:
        return partial(lifecycle.first_suspended, lifecycle.lab_processes(self.spec.folder))

    def failure_reason(self) -> str | None:
        status = read_json(self.files.status)
        if status.get("phase") == "stopped":
            return f"the lab stopped: {status['why']}"
        return "the lab's supervisor is gone" if status and not self.files.supervisors() else None

    def down(self) -> None:
        lifecycle.stop(self.files)
