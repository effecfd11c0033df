"""The operations that install a component, from its published chart and images."""

from __future__ import annotations

from gpulab.components.component import Component
from gpulab.model.spec import LabSpec
from gpulab.provision import charts, controllers, helm, state
from gpulab.tools.cache import Entry


def installed(lab: LabSpec, component: Component) -> None:
    chart = charts.published(lab, component)
    state.cached(lab, chart, name=f"Cache {chart}")
    released(lab, component, chart)


def released(lab: LabSpec, component: Component, chart: Entry) -> None:
    helm.release(lab, component, chart, name=f"Install {component.name} {chart.version}")
    controllers.ready(lab, component, name=f"Wait for {component.name} to answer")
