"""A scenario's control."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gpulab import timeouts
from gpulab.errors import InputError, unknown
from gpulab.runner.needs import Values, check_values
from gpulab.scenario import arguments
from gpulab.scenario.expectation import Expectation


@dataclass(frozen=True)
class Control:
    """The same steps with the feature taken away. They must fail, and at the right step."""

    description: str
    #: From a manifest that the scenario uses to the one to use instead.
    replace: Mapping[str, str] = field(default_factory=dict)
    #: The step that shows the feature, counted from 1.
    fails_at: int = 1
    #: Laid over the scenario's own values.
    values: Values = field(default_factory=dict)
    shape: str | None = None
    #: Seconds for which the other state must be steady. More than the default also states that
    #: the feature would have acted by then, so `instead` need not last the whole timeout.
    settle: float = timeouts.SETTLE
    #: What is seen where the step fails: counts as `expect` takes them, or a predicate as `check`
    #: takes it. Counts are of the failing `expect`'s group, or else of all that was submitted.
    instead: Mapping[str, Any] | Callable[..., object] | None = None
    #: For each name that the scenario gives to `lab.vary`, the value to use instead.
    vary: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        arguments.check_text("a control's description", self.description)
        if not isinstance(self.replace, Mapping):
            raise InputError('replace must map paths to paths: replace={"a.yaml": "b.yaml"}')
        for path in (*self.replace, *self.replace.values()):
            arguments.check_path("each path in replace", path)
        if type(self.fails_at) is not int or self.fails_at < 1:
            raise InputError("fails_at must be a step's number, 1 or more")
        if not isinstance(self.vary, Mapping):
            raise InputError('vary must map names to values: vary={"failed nodes": 0}')
        check_values(self.values)
        if self.shape is not None:
            arguments.check_path("shape", self.shape)
        arguments.check_seconds("settle", self.settle)
        if self.counts is None and self.instead is not None and not callable(self.instead):
            raise InputError("instead must be counts, such as dict(pending=2), or a predicate")

    @property
    def counts(self) -> Expectation | None:
        """`instead`, if it is given as counts."""
        if not isinstance(self.instead, Mapping):
            return None
        known = [each.name for each in fields(Expectation)]
        for word in self.instead:
            if word not in known:
                raise InputError(unknown("key of instead", str(word), known))
        return Expectation(**self.instead)

    @property
    def bounds_delay(self) -> bool:
        """Whether the control's author has said, with `settle`, how soon the feature acts."""
        return self.settle > timeouts.SETTLE
