"""The three sets of grove-kai-topology, all at once."""

from gpulab import scenario
from gpulab.scenario.loader import LIBRARY

MANIFESTS = LIBRARY / "grove-kai-topology" / "manifests"


@scenario(needs=["kai", "grove"])
def run(lab):
    lab.apply(MANIFESTS / "setup.yaml")
    lab.expect(lab.submit(MANIFESTS / "chat.yaml"), running=1)
    lab.expect(lab.submit(MANIFESTS / "search.yaml"), pending=1)
    lab.expect(lab.submit(MANIFESTS / "embed.yaml"), pending=1)
