"""Whether one arm of a comparison is really better than another.

Seeds of one arm differ threefold and more, and longer tests do not shrink that. So each seed counts as one measurement,
the logarithm of its skill, and arms are told apart by Welch's t-test.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from qlab.evaluation import Tally

FALSE_ALARMS = 0.05  # the chance of finding any difference at all among arms that are equally good
WITHIN_NOISE = "within the noise"


class Ratio(NamedTuple):
    """How many times one arm's typical skill is that of another, and the range that the seeds leave open."""

    value: float
    low: float
    high: float

    @property
    def word(self) -> str:
        return "better" if self.low > 1 else "worse" if self.high < 1 else WITHIN_NOISE

    def __str__(self) -> str:
        value, low, high = (
            f"{each:,.0f}" if each >= 10 else np.format_float_positional(each, 2, fractional=False, trim="-")
            for each in self
        )
        return (
            f"{value} times its skill ({f'from {low} to {high}' if self.high < 1e4 * self.value else 'or almost any'})"
        )


class Verdict(NamedTuple):
    text: str
    words: dict[str, str]  # one or two for each arm that has enough seeds
    ratios: dict[str, Ratio]  # of those arms to the one that they were held against


def judge(arms: Mapping[str, Sequence[Tally]], baseline: str | None = None) -> Verdict:
    """Hold each arm, given as the tallies of its seeds, against the baseline, or else against the highest."""
    arms = {name: tallies for name, tallies in arms.items() if len(tallies) > 1}
    if len(arms) < 2 or baseline not in (None, *arms):
        return Verdict("No verdict: that takes two arms with two seeds each, since seeds alone differ widely.", {}, {})
    reference = baseline or max(arms, key=lambda name: _log_skills(arms[name]).mean())
    # Any arm might have come out highest, so choosing that one tests every pair (Bonferroni).
    tests = len(arms) - 1 if baseline else math.comb(len(arms), 2)
    ratios = {name: _ratio(arms[name], arms[reference], FALSE_ALARMS / tests) for name in arms if name != reference}

    lines = []
    if all(ratio.word == WITHIN_NOISE for ratio in ratios.values()):
        lines.append(f"No difference stands out: all is {WITHIN_NOISE} of the seeds. More seeds may show one.")
    for name, ratio in ratios.items():
        relation = f"{WITHIN_NOISE} of" if ratio.word == WITHIN_NOISE else f"{ratio.word} than"
        lines.append(f"{name} is {relation} {reference}: {ratio}.")
    if any(not tally.deaths for tallies in arms.values() for tally in tallies):
        lines.append("Some birds never died, so they may be better than was measured. A higher --cap would show it.")
    words = {name: ratio.word for name, ratio in ratios.items()} | {reference: "baseline" if baseline else "highest"}
    return Verdict("\n".join(lines), words, ratios)


def _log_skills(tallies: Sequence[Tally]) -> np.ndarray:
    """The halves keep it finite for a bird with no pipe or no death."""
    return np.log([(tally.pipes + 0.5) / (tally.deaths + 0.5) for tally in tallies])


def _variance_of_mean(tallies: Sequence[Tally]) -> float:
    """Seeds that happen to agree are still no surer than their counts are."""
    of_counting = np.mean([1 / (tally.pipes + 0.5) + 1 / (tally.deaths + 0.5) for tally in tallies])
    return float(max(_log_skills(tallies).var(ddof=1), of_counting) / len(tallies))


def _ratio(one: Sequence[Tally], other: Sequence[Tally], false_alarms: float) -> Ratio:
    difference = _log_skills(one).mean() - _log_skills(other).mean()
    variance = _variance_of_mean(one) + _variance_of_mean(other)
    freedom = variance**2 / sum(_variance_of_mean(arm) ** 2 / (len(arm) - 1) for arm in (one, other))
    margin = min(scipy.stats.t.isf(false_alarms / 2, freedom) * math.sqrt(variance), 100)  # e**100 is as good as inf
    return Ratio(math.exp(difference), math.exp(difference - margin), math.exp(difference + margin))
