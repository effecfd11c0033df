"""The node list of the openb trace, as a shape."""

import re
from dataclasses import replace
from pathlib import Path

from gpulab.documents.limits import MAX_MIB
from gpulab.documents.table import TableRow, read_table
from gpulab.errors import InputError
from gpulab.hardware.fake_node import FakeNode
from gpulab.hardware.pools import MAX_COUNT, MAX_NODES, Pool, PoolShape
from gpulab.hardware.syntax import InvalidField, check_name, product_spelling

_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
_HINT = f"A list of nodes has the columns {', '.join(_COLUMNS)}"


def read_node_list(path: Path) -> PoolShape:
    """Each node keeps its name. The nodes of one GPU model are a pool, a block and a rack."""
    table = read_table(path, _COLUMNS, _HINT, MAX_MIB, max_lines=10 * MAX_NODES)
    table.require(_COLUMNS)
    rows = list(table.rows(_COLUMNS))
    if not 0 < len(rows) <= MAX_NODES:
        raise InputError(f"the file lists {len(rows)} nodes; a shape has 1 to {MAX_NODES}", path)
    lines: dict[str, int] = {}
    pools: dict[str, tuple[int, str | None]] = {}
    nodes = []
    for row in rows:
        try:
            nodes.append(node := _node(row, pools))
        except InvalidField as error:
            raise row.error(str(error)) from None
        if lines.setdefault(node.name, row.line) != row.line:
            raise row.error(f"the node {node.name} is also on line {lines[node.name]}")
    return PoolShape(path.stem, listed=tuple(nodes))


def _node(row: TableRow, pools: dict[str, tuple[int, str | None]]) -> FakeNode:
    """`pools` gains each pool's number, and its model as it is first spelled."""
    check_name("node", name := row.read("sn", str.lower), 63)
    gpus = row.count("gpu", 0, MAX_COUNT)
    product = row.read("model", product_spelling) if gpus else None
    pool_name = "-".join(re.findall("[a-z0-9]+", (product or "cpu").lower())) or "gpu"
    before, product = pools.setdefault(pool_name, (len(pools), product))
    pool = Pool(
        pool_name,
        nodes=1,
        gpus=gpus,
        product=product,
        cpu=f"{row.count('cpu_milli', 1, 1000 * MAX_COUNT)}m",
        memory=f"{row.count('memory_mib', 16, 2**30)}Mi",
    )
    return replace(next(pool.fake_nodes(before, before)), name=name)
