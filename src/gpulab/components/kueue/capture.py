"""What `gpulab capture` keeps of Kueue."""

from gpulab.components.capture import Capturing

CAPTURING = Capturing()
