"""Mistakes that are the user's to mend."""

from importlib.util import find_spec


class UserError(ValueError):
    """Its message names the cause and the cure, and the command line shows it without a traceback."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise UserError(f'This needs {module}. In the project\'s folder, run: pip install ".[{extra}]"')
