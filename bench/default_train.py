"""The skill that the default Train reaches."""

import argparse

from bench.arms import Laboratory
from bench.common import DOCS, publish_table

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one core")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    (results,) = Laboratory(args.seeds, args.jobs).run({"default": ""}, pipes=10_000).values()
    rows = [[f"{each[name]:,.0f}" for name in ("skill", "pipes", "deaths")] for each in results]
    publish_table(DOCS / "figures.md", "default", ["Skill", "Pipes", "Deaths"], rows)
