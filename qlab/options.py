"""Fields of a settings dataclass that carry their own help text and range."""

import dataclasses
from typing import Any, TypeVar

from qlab.errors import UserError

Value = TypeVar("Value", bool, int, float)


def option(default: Value, meaning: str, low: float = 0, high: float = 1) -> Value:
    """A setting from `low` to `high`. It becomes a flag, with `meaning` as its help."""
    return dataclasses.field(default=default, metadata={"help": meaning, "range": (low, high)})


def field_names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def check_options(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        value, kind, (low, high) = getattr(settings, field.name), type(field.default), field.metadata["range"]
        if not isinstance(value, int if kind is not float else int | float) or not low <= value <= high:
            expected = {bool: "true or false", int: f"a whole number from {low:,} to {high:,}"}
            expected[float] = f"a number from {low:g} to {high:g}"
            raise UserError(f"{flag_name(field.name)} must be {expected[kind]}, not {value!r:.40}.")
