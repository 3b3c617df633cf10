"""A metrics.csv that a spreadsheet has saved again."""

import re
from pathlib import Path

import pytest

from qlab.errors import UserError
from qlab.training.metrics import read_csv

WRITTEN = """frames,seconds,updates,epsilon,loss,mean_reward,mean_best_q,skill,test_pipes,test_deaths
252,5.42,0,0.899,,0.0634921,0.0588253,,,
6048,1234.5,105,0.5,7.7e-05,-0.067,1.389,0.25,4,16
"""
EUROPEAN = WRITTEN.replace(",", ";").replace(".", ",")


def read(text):
    Path("metrics.csv").write_bytes(text.encode())
    return read_csv(Path("metrics.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WRITTEN.replace("\n", "\r\n"),
        WRITTEN.replace(",", ";"),
        EUROPEAN.replace("e-05", "E-05"),
        "sep=;\n" + EUROPEAN.replace("\n", "\n;;;;;;;;;\n\n"),
        re.sub(r"(-?\d+)\.([\de-]+)", r'"\1,\2"', WRITTEN),
        "".join(WRITTEN.splitlines(keepends=True)[line] for line in (0, 2, 1)),
    ],
    ids=["bom", "semicolons", "decimal commas", "empty rows", "quoted commas", "sorted"],
)
def test_it_reads_the_same(text):
    assert read(text) == read(WRITTEN)
    assert [read(text)[1][name] for name in ("frames", "loss", "mean_best_q")] == [6048, 7.7e-05, 1.389]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EUROPEAN.replace("6048", "6.000"), "line 3 has '6.000' for frames.*thousands"),
        (EUROPEAN.replace("1234,5", "1.234"), "line 3 has '1.234' for seconds.*thousands"),
        (WRITTEN.replace(".", ","), "line 2 has more values"),
        (WRITTEN.replace("0.899", "899"), "line 2 has '899' for epsilon"),
        (EUROPEAN.replace("5,42", "05. Mai"), "line 2 has '05. Mai' for seconds"),
        (WRITTEN.replace("4,16", "4,"), "line 3 has no value for test_deaths"),
        (WRITTEN.replace("updates,", ""), "the column updates"),
        ("", "names the columns"),
    ],
)
def test_what_is_ambiguous_or_spoilt_is_named(text, message):
    with pytest.raises(UserError, match=message):
        read(text)
