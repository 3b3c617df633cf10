"""The solutions in docs/exercises.md, as edited copies of the script."""

import re
from pathlib import Path

from bench.common import DOCS, ROOT


def solutions() -> dict[str, str]:
    """The diff of each exercise, by its title."""
    page = (DOCS / "exercises.md").read_text("utf-8")
    return dict(re.findall(r"^## \d+\. ([^\n]+)\n.*?^```diff\n(.*?)^```", page, re.DOTALL | re.MULTILINE))


def solve(title: str, folder: Path) -> Path:
    source = (ROOT / "qlearn.py").read_text("utf-8")
    for hunk in re.split(r"^@@.*\n", solutions()[title], flags=re.MULTILINE)[1:]:
        lines = hunk.splitlines()
        before, after = ("".join(f"{line[1:]}\n" for line in lines if line[:1] != other) for other in "+-")
        if source.count(before) != 1:
            raise ValueError(f"The diff of '{title}' no longer fits qlearn.py:\n{before}")
        source = source.replace(before, after)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (re.sub(r"\W+", "_", title.lower()) + ".py")
    path.write_text(source, "utf-8")
    return path
