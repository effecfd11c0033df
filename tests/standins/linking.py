"""Dynamically linked programs. gpulab builds static ones, and KAI publishes dynamic ones."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from rig.archives import Link

LAUNCHER, LIBRARY = (Path(__file__).with_name(name) for name in ("launcher.c", "library.c"))


def _compile(*arguments):
    if not shutil.which("cc"):
        raise RuntimeError("the stand-in images need a C compiler: apt-get install gcc libc6-dev")
    subprocess.run(["cc", *arguments], check=True)


def for_this_machine(program, output):
    """Wrap a static program in one that needs this machine's loader and libc."""
    _compile(f'-DPROGRAM="{program}"', '-DORIGIN="this-machine"', "-o", output, LAUNCHER, LIBRARY)
    return output


def for_an_image(program):
    """Wrap a static program in one that runs only with its image's libraries.

    Returns the new program, and those libraries and the loader in the form that `layer` takes.
    """
    with tempfile.TemporaryDirectory() as scratch:
        library, output = Path(scratch, "libstandin.so"), Path(scratch, "app")
        _compile("-shared", "-fPIC", '-DORIGIN="image"', "-o", library, LIBRARY)
        _compile(f'-DPROGRAM="{program}"', "-o", output, LAUNCHER, f"-L{scratch}", "-lstandin")
        needed = subprocess.run(["ldd", output], check=True, capture_output=True, text=True).stdout
        libc = Path(re.search(r"libc\.so\.6 => (\S+)", needed)[1])
        loader = Path(re.search(r"^\s(/\S+) \(", needed, re.MULTILINE)[1])
        folder = libc.parent.relative_to("/")
        files = {f"{folder}/{each.name}": each.read_bytes() for each in (libc, loader, library)}
        # As on Debian, the loader's well-known name is an absolute link.
        files[str(loader.relative_to("/"))] = Link(f"/{folder}/{loader.name}")
        return output.read_bytes(), files
