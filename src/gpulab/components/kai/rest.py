"""How to tell that nothing is left to decide for KAI."""

from gpulab.components.rest import Resting

RESTING = Resting()
