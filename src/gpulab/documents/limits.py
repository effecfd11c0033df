"""How much input gpulab reads. Every reader of YAML keeps to these limits."""

from pathlib import Path

from gpulab.errors import InputError

MAX_MIB = 16
MAX_BYTES = MAX_MIB * 2**20
#: A file that holds a whole cluster: a dump, or a part of a capture.
MAX_BULK_MIB = 512
MAX_DEPTH = 100
#: In one document, with its aliases expanded. The file of a whole cluster has no such limit.
MAX_NODES = 2_000_000
#: In one file.
MAX_ALIASED_NODES = 1_000_000
#: A scalar counts once more for each this many characters, or aliases of it would cost nothing.
CHARACTERS_PER_NODE = 1024

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; flatten it"
TOO_MANY_NODES = f"a document has more than {MAX_NODES:,} nodes; split it"
TOO_MANY_ALIASES = (
    f"its aliases expand to more than {MAX_ALIASED_NODES:,} nodes; use fewer, or split it"
)


class TooLarge(InputError):
    def __init__(self, path: Path, max_mib: int = MAX_MIB) -> None:
        super().__init__(f"it is larger than the limit of {max_mib} MiB; split it", path)
