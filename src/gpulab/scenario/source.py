"""Finding assertions in a scenario's source, since an `assert` that holds leaves no other trace."""

import ast
import inspect
from collections.abc import Callable


def of_function(function: Callable[..., object]) -> ast.AST:
    text = inspect.getsource(function)
    # A method is indented, and dedenting it would fail on a string whose lines are not.
    return ast.parse(f"if True:\n{text}" if text[0].isspace() else text)


def asserts(tree: ast.AST) -> bool:
    """Whether this code can fail by itself: it has an `assert`, a `raise`, or a call like them."""
    return any(
        isinstance(node, ast.Assert | ast.Raise)
        or called(node).startswith(("assert", "raises"))
        or (called(node) == "fail" and ast.unparse(node).startswith("pytest."))
        for node in ast.walk(tree)
    )


def called(node: ast.AST) -> str:
    """The last name of the function that a node calls; empty if it is no call."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")
