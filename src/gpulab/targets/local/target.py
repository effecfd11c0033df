"""The `local` target."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from gpulab.components import in_order
from gpulab.components.component import Component
from gpulab.model.checks import Check
from gpulab.model.paths import cache, home
from gpulab.model.results import Origins
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec, Source
from gpulab.provision import machine, sources
from gpulab.targets.local import lifecycle, programs, sandbox, saved
from gpulab.targets.local.layout import Layout, read_json
from gpulab.targets.target import FAKE_NODES, RESHAPE, Target
from gpulab.tools import conda

_PLATFORMS = ("linux-64", "linux-aarch64")


class LocalTarget(Target):
    features = frozenset({FAKE_NODES, RESHAPE})
    settings: ClassVar[Mapping[str, type]] = {"chart_source": str}
    levels: Mapping[str, str] = LEVELS

    def __init__(self, lab: LabSpec) -> None:
        self.lab = lab
        self.layout = Layout(lab.folder)

    def cluster(self) -> None:
        from gpulab.provision import state
        from gpulab.targets.local import operations

        lab = self.lab
        if conda.subdir() in _PLATFORMS:  # on any other, the checks stop the deploy
            programs.choose_sources(lab)
        for entry in programs.entries(lab):
            state.cached(lab, entry, name=f"Cache {entry}")
        # Before the cluster, so that the controllers in a saved state start along with it.
        for component in in_order(lab.components):
            operations.host_programs(lab, component, name=f"Run {component.name} on this machine")
        plan = programs.plan(lab)
        operations.control_plane(lab, plan, self._state, name="Start the control plane")
        operations.nodes(lab, name=f"Make {lab.shape.nodes} workers with fake GPUs")

    def install(self, component: Component) -> None:
        from gpulab.provision import controllers, helm
        from gpulab.targets.local import operations

        lab, name, chart = self.lab, component.name, programs.host_chart(self.lab, component)
        operations.host_namespace(lab, component, name=f"Make {component.namespace}")
        helm.release(lab, component, chart, name=f"Install {name} {chart.version}")
        operations.programs_current(lab, component, name=f"Restart {name}'s outdated programs")
        controllers.ready(lab, component, name=f"Wait for {name} to answer")

    def conclude(self) -> None:
        from gpulab.targets.local import operations

        operations.state_saved(self.lab, self._state, name="Save the state of a new lab")

    @cached_property
    def _state(self) -> saved.SavedState:
        """A user's own values or chart may hold secrets, which must go with the lab."""
        chosen = self.lab.choices
        own = chosen.values or chosen.charts or chosen.programs
        wanted = not own and not os.environ.get("GPULAB_FRESH")
        return saved.SavedState(saved.file_for(programs.state_key(self.lab)) if wanted else None)

    def adopted(self, component: Component) -> Component | None:
        return None

    def unavailable(self, component: Component) -> str | None:
        if conda.subdir() in _PLATFORMS and self.lab.source is not Source.BUILD:
            programs.choose_sources(self.lab)  # so that one wait for the registries serves all
        return sources.unavailable(self.lab, programs.options(self.lab, component))

    def origins(self) -> Origins:
        return programs.origins(self.lab)

    def checks(self) -> list[Check]:
        if (platform := conda.subdir()) not in _PLATFORMS:
            mend = "the local target needs Linux on x86-64 or Arm; use Docker with `-i kind`"
            return [Check("platform", platform, mend)]
        missing = [entry for entry in programs.entries(self.lab) if not entry.is_whole()]
        pending = ", ".join(map(str, missing))
        running = bool(self.layout.supervisors())
        return [
            Check("platform", platform),
            *self._sandboxes(),
            machine.memory(0 if running else 1.5),
            machine.room("GPULAB_HOME", home(), 0.5),
            machine.room("GPULAB_CACHE", cache(), programs.gib_needed(self.lab, missing)),
            Check("tools", f"yet to fetch or build: {pending}" if missing else "cached"),
        ]

    def _sandboxes(self) -> list[Check]:
        components = in_order(self.lab.components)
        needing = ", ".join(c.name for c in components if any(p.sandboxed for p in c.programs))
        if not needing:
            return []
        why = sandbox.obstacle()
        mend = (
            f"{needing} needs them. On Ubuntu: sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0. Or run the lab with `-i kind`"
        )
        return [Check("user namespaces", why or "allowed", mend if why else None)]

    def last_words(self) -> str | None:
        status = read_json(self.layout.status)
        if status.get("phase") == "stopped":
            return f"the lab stopped: {status['why']}"
        return "the lab's supervisor is gone" if status and not self.layout.supervisors() else None

    def removals(self) -> list[str]:
        return []

    def down(self) -> None:
        lifecycle.stop(self.layout)
