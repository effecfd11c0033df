"""The operations that install a component, which are the same on every target."""

from __future__ import annotations

from gpulab.components.component import Component
from gpulab.model.spec import LabSpec
from gpulab.provision import charts, controllers, helm, state
from gpulab.tools.cache import Entry


def installed(lab: LabSpec, component: Component, chart: Entry | None = None) -> None:
    """From its published chart, or else from another `chart` that is in the cache."""
    if chart is None:
        chart = charts.published(lab, component)
        state.cached(lab, chart, name=f"Cache {chart}")
    helm.release(lab, component, chart, name=f"Install {component.name} {chart.version}")
    controllers.ready(lab, component, name=f"Wait for {component.name} to answer")
