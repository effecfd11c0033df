"""A scenario's control."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpulab import timeouts
from gpulab.errors import InputError
from gpulab.runner.needs import Values, check_values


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
    #: Seconds at rest after which the other state counts as final. Where the feature acts after
    #: a delay, make this longer than that delay.
    settle: float = timeouts.SETTLE

    def __post_init__(self) -> None:
        if type(self.fails_at) is not int or self.fails_at < 1:
            raise InputError("fails_at counts steps from 1")
        check_values(self.values)
