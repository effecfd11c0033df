"""PyYAML, held to the limits and to the data that Kubernetes takes."""

import json
import math
import re
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from gpulab.documents import limits

_TAG = "tag:yaml.org,2002:"
FAST_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# JSON writers spell an emoji as two of these, which the parser in C refuses.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Text copied from a web page has these where YAML needs a space: as an indent, or after - or key:.
NO_BREAK_SPACE = re.compile(r"^ *(- *)?([\w./-]+: *)?\xa0", re.MULTILINE)
NO_BREAK_PROBLEM = "this line has a no-break space (U+00A0); use plain spaces"


class LimitError(yaml.MarkedYAMLError):
    """Well formed, perhaps, but over one of gpulab's limits."""


class LimitedLoader(Composer, SafeConstructor, Resolver):
    """`yaml.SafeLoader`, but it stops at a limit before anything is expanded.

    Only events come from the parser in C: its composer has no place to check a limit.
    """

    def __init__(self, text: str) -> None:
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)
        parser: Any = (yaml.SafeLoader if _SURROGATE_ESCAPE.search(text) else FAST_PARSER)(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event, self.dispose = parser.get_event, parser.dispose
        self._text = text
        self._nodes = self._aliased = self._depth = self._deepest = 0
        #: For each complete anchor, with aliases expanded: its nodes and its levels.
        self._extents: dict[str, tuple[int, int]] = {}

    def compose_document(self) -> Any:
        self._nodes, self._extents = 0, {}
        return super().compose_document()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event)
            return super().compose_node(parent, index)
        # YAML lets a later anchor take over a name, and PyYAML does not.
        self.anchors.pop(event.anchor, None)
        self._extents.pop(event.anchor, None)
        nodes, depth, deepest = self._nodes, self._depth, self._deepest
        self._deepest = depth
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1 + len(event.value) // limits.CHARACTERS_PER_NODE, 0)
        else:
            self._count(event, 1, 1)
            self._depth += 1
        node = super().compose_node(parent, index)
        if event.anchor:
            self._extents[event.anchor] = self._nodes - nodes, self._deepest - depth
        self._depth, self._deepest = depth, max(deepest, self._deepest)
        return node

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        node.start_mark, node.end_mark = map(self._with_text, (node.start_mark, node.end_mark))
        return node

    def _with_text(self, mark: Any) -> yaml.Mark:
        """A mark through which a scalar's source can be read, as those from C cannot."""
        return yaml.Mark(mark.name, mark.index, mark.line, mark.column, self._text, mark.index)

    def _count_alias(self, event: Any) -> None:
        if event.anchor not in self._extents:
            problem = f"the alias *{event.anchor} has no complete anchor before it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        nodes, levels = self._extents[event.anchor]
        self._aliased += nodes
        if self._aliased > limits.MAX_ALIASED_NODES:
            raise LimitError(problem=limits.TOO_MANY_ALIASES, problem_mark=event.start_mark)
        self._count(event, nodes, levels)

    def _count(self, event: Any, nodes: int, levels: int) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, self._depth + levels)
        if self._deepest > limits.MAX_DEPTH:
            raise LimitError(problem=limits.TOO_DEEP, problem_mark=event.start_mark)
        if self._nodes > limits.MAX_NODES:
            raise LimitError(problem=limits.TOO_MANY_NODES, problem_mark=event.start_mark)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # such as `!!int x`
            kind = node.tag.removeprefix(_TAG)
            raise _error(f"this is not a valid {kind}; if it is text, quote it", node) from None


class KubernetesLoader(LimitedLoader):
    """Gives what JSON can hold: keys and dates are text, and a repeated key is an error."""

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        if not node.style and NO_BREAK_SPACE.match(node.value):
            raise _error(NO_BREAK_PROBLEM, node)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Before any `<<` is merged in, after which a key that overrides one looks repeated.
        node, seen = super().compose_mapping_node(anchor), set()
        node.value = [(self._text_key(key), value) for key, value in node.value]
        for key, _ in node.value:
            if key.value in seen and key.tag != f"{_TAG}merge":
                raise _error(f"the key '{key.value}' appears twice", key)
            seen.add(key.value)
        return node

    def _text_key(self, key: yaml.Node) -> yaml.Node:
        if not isinstance(key, yaml.ScalarNode):
            raise _error("a key is not text; if this is a {{ template }}, render it first", key)
        if key.tag in (f"{_TAG}str", f"{_TAG}merge"):
            return key
        value = self.construct_object(key, deep=True)
        text = value if isinstance(value, str) else json.dumps(value)
        return yaml.ScalarNode(f"{_TAG}str", text, key.start_mark, key.end_mark)


def _error(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _number(loader: Any, node: yaml.ScalarNode) -> Any:
    text = loader.construct_scalar(node)
    if ":" in text:  # 12:30, which only YAML 1.1 takes for 750
        return text
    number = SafeConstructor.yaml_constructors[node.tag](loader, node)
    if isinstance(number, int):
        return int(str(number))  # which raises if it is too long to write out
    if math.isfinite(number):
        return number
    if text[-1].isdigit():  # a commit such as 123e4567
        return text
    raise _error(f"JSON cannot hold {text}; if it is text, quote it", node)


def _not_json(_: Any, node: yaml.Node) -> None:
    raise _error(f"JSON cannot hold a value tagged {node.tag.replace(_TAG, '!!')}", node)


_loader: Any = KubernetesLoader
for _name in ("timestamp", "value", "binary", "merge"):
    _loader.add_constructor(_TAG + _name, SafeConstructor.construct_scalar)
for _name in ("int", "float"):
    _loader.add_constructor(_TAG + _name, _number)
for _tag in (f"{_TAG}set", None):
    _loader.add_constructor(_tag, _not_json)
# JSON, and Kubernetes, take 1e-05 for a number. YAML 1.1 wants a dot and a signed exponent.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$")
_loader.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789"))
