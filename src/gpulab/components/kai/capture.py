"""What `gpulab capture` keeps of KAI."""

from gpulab.components.capture import Capturing

CAPTURING = Capturing()
