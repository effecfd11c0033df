"""How to tell that nothing is left to decide for Volcano."""

from gpulab.components.rest import Resting

RESTING = Resting()
