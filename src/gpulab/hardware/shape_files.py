"""Reading the pools of a version 2 shape, and the node list of the openb trace."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from gpulab.documents import Document, Obj
from gpulab.documents.files import MAX_MIB
from gpulab.documents.table import TableRow, read_table
from gpulab.hardware.fake_node import EFFECTS, FakeNode, Taint
from gpulab.hardware.pools import MAX_COUNT, MAX_NODES, Pool, PoolShape
from gpulab.hardware.syntax import InvalidField, check_name, product_spelling, size_spelling
from gpulab.support.errors import InputError, unknown

_TAINT = re.compile(r"(?P<key>[^=:]*)(=(?P<value>[^:]*))?:(?P<effect>.*)")
#: Keys that are too far from the right one in spelling for it to be suggested.
_SUGGESTED_KEYS = {
    "gpus_per_node": "gpus",
    "count": "nodes",
    "replicas": "nodes",
    "model": "product",
}

_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
_HINT = f"A list of nodes has the columns {', '.join(_COLUMNS)}"


def read_pools(document: Document) -> PoolShape:
    try:
        listed = document.body.get("pools")
        if not isinstance(listed, list):
            example = "pools: [{name: h100, nodes: 4, gpus: 8}]"
            raise InvalidField(f"a version 2 shape needs a list of pools: {example}", "pools")
        pools = []
        for index, given in enumerate(listed):
            with _errors_under("pools", index, inside=given):
                pools.append(_pool(given))
        return PoolShape(document.path.stem, tuple(pools))
    except InvalidField as error:
        raise document.error(str(error), *error.keys) from None


@contextmanager
def _errors_under(*keys: str | int, inside: object) -> Iterator[None]:
    """Lead an error's keys through the mapping `inside`, in the letter case that it has."""
    try:
        yield
    except InvalidField as error:
        written = {key.lower(): key for key in inside} if isinstance(inside, dict) else {}
        first = [written.get(str(key), key) for key in error.keys[:1]]
        raise InvalidField(str(error), *keys, *first, *error.keys[1:]) from None


def _pool(given: object) -> Pool:
    pool = _fields("pool", given, [field.name for field in fields(Pool)], ("name", "nodes"))
    for key in ("memory", "gpu_memory"):
        if key in pool:
            pool[key] = _size(pool[key])
    if isinstance(pool.get("resources"), dict):
        pool["resources"] = {name: _size(amount) for name, amount in pool["resources"].items()}
    if isinstance(pool.get("product"), str):
        pool["product"] = product_spelling(pool["product"])
    if not isinstance(listed := pool.pop("taints", []), list):
        raise InvalidField("taints must be a list: [{key: a, effect: NoSchedule}]", "taints")
    taints = []
    for index, taint in enumerate(listed):
        with _errors_under("taints", index, inside=taint):
            taints.append(_taint(taint))
    return Pool(**pool, taints=tuple(taints))


def _size(given: object) -> object:
    return size_spelling(given) if isinstance(given, str) else given


def _taint(given: object) -> Taint:
    if isinstance(given, str):
        if not (written := _TAINT.fullmatch(given)):
            raise InvalidField(f"the taint {given!r} needs an effect, as in key=value:NoSchedule")
        given = written.groupdict()
    taint = _fields("taint", given, ("key", "value", "effect"), ("key", "effect"))
    effects = {effect.lower(): effect for effect in EFFECTS}
    taint["effect"] = effects.get(str(taint["effect"]).lower(), taint["effect"])
    return Taint(**taint)


def _fields(what: str, given: object, known: Collection[str], needed: Collection[str]) -> Obj:
    """The keys of a mapping that have a value, in lower case."""
    if not isinstance(given, dict):
        raise InvalidField(f"each {what} must be a mapping, with {' and '.join(needed)}")
    found: Obj = {}
    for written, value in given.items():
        key = written.lower()
        if _SUGGESTED_KEYS.get(key) in known:
            raise InvalidField(
                f"unknown key '{written}'; did you mean '{_SUGGESTED_KEYS[key]}'?", written
            )
        if key not in known:
            raise InvalidField(unknown("key", key, known), written)
        if key in found:
            raise InvalidField(f"the key '{key}' appears twice", written)
        if value is not None:
            found[key] = value
    if missing := [key for key in needed if key not in found]:
        raise InvalidField(f"a {what} needs {' and '.join(missing)}")
    return found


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
