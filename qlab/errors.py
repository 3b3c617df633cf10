"""Mistakes that are the user's to mend."""

from importlib.util import find_spec


class UserError(ValueError):
    """Its message names the cause and the cure, and the command line shows it without a traceback."""


class Diverged(UserError):
    """Training made numbers that are not finite."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        cure = f'Add --extra {extra} to `uv run`, or in the project\'s folder run: pip install ".[{extra}]"'
        raise UserError(f"This needs {module}. {cure}")
