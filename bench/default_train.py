"""The skill that the default Train reaches, and what it owes to a trick that a short run cannot judge."""

import argparse

from bench.arms import Laboratory, publish_arms_table
from bench.common import DOCS

ARMS = {"the default": "", "without hiding the ground": "--no-hide-ground"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one core")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    results = Laboratory(args.seeds, args.jobs).run(ARMS, pipes=10_000)
    publish_arms_table(DOCS / "figures.md", "default", ARMS, results)
