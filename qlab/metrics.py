"""The numbers of a run: `metrics.csv`, and the same for TensorBoard."""

import csv
import io
from pathlib import Path
from typing import Any

from qlab.backend import tf
from qlab.errors import UserError
from qlab.evaluation import Tally
from qlab.files import write_atomically

MEANS = ("epsilon", "loss", "mean_reward", "mean_best_q")
COLUMNS = ("frames", "seconds", "updates", *MEANS, "skill", "test_pipes", "test_deaths")
Row = dict[str, float]


class Metrics:
    """Rows of means. They grow further apart as a run goes on, so that even days of them stay a small file."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.sums: dict[str, float] = {}
        self.counts: dict[str, float] = {}

    def add(self, name: str, total: float, count: int = 1) -> None:
        self.sums[name] = self.sums.get(name, 0) + total
        self.counts[name] = self.counts.get(name, 0) + count

    def row_is_due(self, frames: int) -> bool:
        return frames - (self.rows[-1]["frames"] if self.rows else 0) >= max(250, frames / 300)

    def end_row(self, frames: int, seconds: float, updates: int) -> Row:
        """Close the row of these frames, unless that has been done."""
        if not self.rows or self.rows[-1]["frames"] != frames:
            means = {name: float(f"{total / self.counts[name]:.6g}") for name, total in self.sums.items()}
            self.rows.append({"frames": frames, "seconds": round(seconds, 2), "updates": updates, **means})
            self.sums, self.counts = {}, {}
        return self.rows[-1]

    def curve(self) -> list[tuple[int, float]]:
        return [(int(row["frames"]), row["skill"]) for row in self.rows if "skill" in row]


def test_columns(tally: Tally) -> Row:
    return {"skill": round(tally.skill, 2), "test_pipes": tally.pipes, "test_deaths": tally.deaths}


def write_csv(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def read_csv(path: Path) -> list[Row]:
    try:
        with open(path, newline="", encoding="utf-8") as file:
            return [{name: float(row[name]) for name in COLUMNS if row[name]} for row in csv.DictReader(file)]
    except (OSError, ValueError, KeyError, csv.Error):
        raise UserError(f"{path} is missing or damaged. `-m Train --resume` writes it again.") from None


class TensorBoardLog:
    """Starts afresh each time, so that rows lost to a crash and made again do not show twice."""

    SUFFIX = ".qlearn"

    def __init__(self, folder: Path) -> None:
        for earlier in folder.glob(f"events.out.tfevents.*{self.SUFFIX}"):
            earlier.unlink()
        self.writer: Any = tf.summary.create_file_writer(str(folder), filename_suffix=self.SUFFIX)
        self.rows_written = 0

    def catch_up(self, rows: list[Row]) -> None:
        with self.writer.as_default():
            for row in rows[self.rows_written :]:
                for name in row.keys() - {"frames"}:
                    tf.summary.scalar(name, row[name], step=int(row["frames"]))
        self.writer.flush()
        self.rows_written = len(rows)
