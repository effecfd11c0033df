"""No test contacts an outside registry. Those of images name a registry on loopback themselves."""

import os

# On import, since a Driver copies the environment whenever it is made.
os.environ["GPULAB_SOURCE"] = "build"
os.environ.pop("GPULAB_REGISTRY", None)
