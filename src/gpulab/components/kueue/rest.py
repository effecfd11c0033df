"""How to tell that nothing is left to decide for Kueue."""

from gpulab.components.rest import Resting

RESTING = Resting()
