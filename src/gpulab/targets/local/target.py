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
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec
from gpulab.provision import machine
from gpulab.targets.local import lifecycle, programs, sandbox, saved
from gpulab.targets.local.layout import Layout, read_json
from gpulab.targets.target import FAKE_NODES, RESHAPE
from gpulab.tools import conda

_PLATFORM = "linux-64"


class LocalTarget:
    features = frozenset({FAKE_NODES, RESHAPE})
    settings: ClassVar[Mapping[str, type]] = {}
    levels: Mapping[str, str] = LEVELS

    def __init__(self, lab: LabSpec) -> None:
        self.lab = lab
        self.layout = Layout(lab.folder)

    def cluster(self) -> None:
        from gpulab.provision import state
        from gpulab.targets.local import operations

        lab = self.lab
        for tool in programs.cluster_tools(lab):
            state.cached(lab, tool, name=f"Cache {tool}")
        # Before the cluster, so that the controllers in a saved state start along with it.
        for component in in_order(lab.components):
            for entry in (component.source.entry(lab), programs.host_chart(lab, component)):
                state.cached(lab, entry, name=f"Cache {entry}")
            operations.host_programs(lab, component, name=f"Run {component.name} on this machine")
        plan = programs.plan(lab)
        operations.control_plane(lab, plan, self._state, name="Start the control plane")
        operations.nodes(lab, name=f"Make {lab.shape.nodes} workers with fake GPUs")

    def install(self, component: Component) -> None:
        from gpulab.provision import components
        from gpulab.targets.local import operations

        operations.host_namespace(self.lab, component, name=f"Make {component.namespace}")
        components.installed(self.lab, component, programs.host_chart(self.lab, component))

    def conclude(self) -> None:
        from gpulab.targets.local import operations

        operations.state_saved(self.lab, self._state, name="Save the state of a new lab")

    @cached_property
    def _state(self) -> saved.SavedState:
        """A user's own values may hold secrets, which must go with the lab."""
        wanted = not self.lab.choices.values and not os.environ.get("GPULAB_FRESH")
        return saved.SavedState(saved.file_for(programs.state_key(self.lab)) if wanted else None)

    def adopted(self, component: Component) -> Component | None:
        return None

    def checks(self) -> list[Check]:
        if (platform := conda.subdir()) != _PLATFORM:
            mend = f"the local target needs {_PLATFORM}; run the lab in Docker with `-i kind`"
            return [Check("platform", platform, mend)]
        tools = programs.cluster_tools(self.lab)
        tools += [each.source.entry(self.lab) for each in in_order(self.lab.components)]
        missing = [str(tool) for tool in tools if not tool.is_whole()]
        running = bool(self.layout.supervisors())
        return [
            Check("platform", platform),
            *self._sandboxes(),
            machine.memory(0 if running else 1.5),
            machine.room("GPULAB_HOME", home(), 0.5),
            machine.room("GPULAB_CACHE", cache(), 5 if missing else 0),
            Check("tools", f"yet to fetch or build: {', '.join(missing)}" if missing else "cached"),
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
