"""The steps of action.yml. They run before gpulab is installed, on the standard library alone."""

import sys

from executing import execute
from installing import install, prepare

sys.exit({"prepare": prepare, "install": install, "execute": execute}[sys.argv[1]]())
