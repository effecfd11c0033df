"""The `local` target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from gpulab.components import in_order
from gpulab.components.component import Component
from gpulab.model.checks import Check
from gpulab.model.paths import cache, home
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec
from gpulab.provision import machine
from gpulab.targets.local import lifecycle, programs, sandbox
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

        for tool in programs.cluster_tools(self.lab):
            state.cached(self.lab, tool, name=f"Cache {tool}")
        operations.control_plane(self.lab, programs.plan(self.lab), name="Start the control plane")
        operations.nodes(self.lab, name=f"Make {self.lab.shape.nodes} workers with fake GPUs")

    def install(self, component: Component) -> None:
        from gpulab.provision import controllers, helm, state
        from gpulab.targets.local import operations

        built, chart = component.source.entry(self.lab), programs.host_chart(self.lab, component)
        for entry in (built, chart):
            state.cached(self.lab, entry, name=f"Cache {entry}")
        operations.host_programs(self.lab, component, name=f"Run {built} as host processes")
        helm.release(self.lab, component, chart, name=f"Install {built}")
        controllers.ready(self.lab, component, name=f"Wait for {component.name} to answer")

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
