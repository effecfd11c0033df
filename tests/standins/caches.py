"""New caches, and labs that fill them from a stand-in registry."""

from driver import Driver
from gpulab.artifacts import conda
from standins.upstream import PINS

#: From conda-forge, whichever way a lab gets its other programs.
PACKAGES = (conda.KUBERNETES, conda.KUBECTL, conda.HELM, conda.CRANE)


def link(cache, *entries):
    """Give a cache these entries of the usual one."""
    (cache / "tools").mkdir(parents=True, exist_ok=True)
    for entry in entries:
        (cache / "tools" / entry.path.name).symlink_to(entry.ensure())


def new_cache(folder):
    """A cache with no Go and no built program. It is spared the downloads from conda-forge."""
    link(folder, *(package.at(PINS[package.pin]) for package in PACKAGES))
    return folder


def added(cache):
    """The names of the entries, whole or not, that a cache has gained."""
    folders = (path for path in (cache / "tools").iterdir() if path.is_dir())
    return sorted(path.name for path in folders if not path.is_symlink())


def lab(home, cache, registry, source=None, name="local", options=()):
    """A lab that knows no other registry, and in which a build fails at once."""
    env = {"GPULAB_CACHE": str(cache), "GPULAB_REGISTRY": registry, "GOPROXY": "off"}
    driver = Driver(home, name, options, env | {"DOCKER_CONFIG": str(home / "no-logins")})
    del driver.env["GPULAB_SOURCE"]
    if source:
        driver.env["GPULAB_SOURCE"] = source
    return driver
