"""Fields of a settings dataclass that carry their own help text and range."""

import dataclasses
from numbers import Integral, Real
from typing import Any

from qlab.errors import UserError

ENDLESS = 10**12  # a count that is never reached
RANGES: dict[str, tuple[type, float, float]] = {  # of the numbers that are not settings of a recipe
    "seed": (int, 0, 2**32),
    "minutes": (float, 0.001, 10**7),
    "games": (int, 1, 100_000),
    "cap": (int, 1, 10**9),
    "seeds": (int, 1, 1000),
    "jobs": (int, 1, 256),
}


def option[Value: (bool, int, float)](default: Value, meaning: str, low: float = 0, high: float = 1) -> Value:
    """A setting from `low` to `high`. It becomes a flag, with `meaning` as its help."""
    return dataclasses.field(default=default, metadata={"help": meaning, "range": (low, high)})


def field_names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """The value as a plain bool, int or float, if it is one and in range."""
    if not isinstance(value, Real if kind is float else Integral) or not low <= value <= high:  # type: ignore[operator]
        expected = {bool: "true or false", int: f"a whole number from {low:,} to {high:,}"}
        expected[float] = f"a number from {low:,g} to {high:,g}"
        raise UserError(f"{flag_name(name)} must be {expected[kind]}, not {value!r:.40}.")
    return kind(value)


def check_options(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        if "range" in field.metadata:
            value = check_number(
                field.name, getattr(settings, field.name), type(field.default), *field.metadata["range"]
            )
            object.__setattr__(settings, field.name, value)
