"""What `gpulab capture` keeps of Volcano."""

from gpulab.components.capture import Capturing

CAPTURING = Capturing()
