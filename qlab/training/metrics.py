"""The numbers of a run: `metrics.csv`, and the same for TensorBoard."""

import csv
import io
import itertools
import math
import re
from pathlib import Path
from typing import Any

from qlab.backend import tf
from qlab.errors import UserError
from qlab.evaluation import Tally
from qlab.storage.files import write_atomically

TOTALS = ("frames", "seconds", "updates")
MEANS = ("epsilon", "loss", "mean_reward", "mean_best_q")
TEST = ("skill", "test_pipes", "test_deaths")
COLUMNS = TOTALS + MEANS + TEST
COUNTS = ("frames", "updates", "test_pipes", "test_deaths")

type Row = dict[str, float]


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


def tally_in(row: Row) -> Tally:
    return Tally(int(row["test_pipes"]), int(row["test_deaths"]))


def latest_test(rows: list[Row]) -> Tally | None:
    return next((tally_in(row) for row in reversed(rows) if "skill" in row), None)


def write_csv(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def read_csv(path: Path) -> list[Row]:
    """The rows in order of frames, as Train wrote them or as a spreadsheet saved them again."""
    try:
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        start, delimiter, names = _find_header(lines)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        table = {line: [cell.strip() for cell in cells] for line, cells in enumerate(reader, start + 1)}
        has_both_marks = set(".,") <= set("".join(itertools.chain(*table.values())))
        rows = [_read_row(names, cells, line, has_both_marks) for line, cells in table.items() if any(cells)]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. `-m Train --resume` writes it again.") from None
    except (ValueError, csv.Error) as error:
        cure = "Save it as CSV with plain numbers, or let `-m Train --resume` write it again."
        raise UserError(f"Cannot read {path}: {error}.\n{cure}") from None
    return sorted(rows, key=lambda row: row["frames"])


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the line that names the columns, what parts them, and their names."""
    for (number, line), delimiter in itertools.product(enumerate(lines, 1), ",;\t"):
        names = [name.strip(' "').lower() for name in line.split(delimiter)]
        if "frames" in names:
            if wrong := [name for name in COLUMNS if names.count(name) != 1]:
                raise ValueError(f"line {number} must name the column {wrong[0]} once")
            return number, delimiter, names
    raise ValueError("it is not UTF-8 text with a line that names the columns (frames, seconds, ...)")


def _read_row(names: list[str], cells: list[str], line: int, has_both_marks: bool) -> Row:
    if any(cells[len(names) :]):
        raise ValueError(f"line {line} has more values than there are columns")
    row: Row = {}
    for name, cell in zip(names, cells, strict=False):
        if name in COLUMNS and cell:
            where = f"line {line} has {cell!r:.30} for {name}"
            if (has_both_marks or name in COUNTS) and re.fullmatch(r"-?[1-9]\d{0,2}([.,]\d{3})+", cell):
                raise ValueError(f"{where}, where the mark could part decimals or thousands")
            try:
                value = float(cell.replace(",", "."))
            except ValueError:
                raise ValueError(f"{where}, which is not a number") from None
            is_in_range = 0 <= value <= 1 if name == "epsilon" else name in MEANS or 0 <= value < math.inf
            if not is_in_range or (name in COUNTS and not value.is_integer()):
                raise ValueError(f"{where}, which it cannot be")
            row[name] = int(value) if name in COUNTS else value
    if missing := [name for name in TOTALS + (TEST if row.keys() & TEST else ()) if name not in row]:
        raise ValueError(f"line {line} has no value for {missing[0]}")
    return row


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
