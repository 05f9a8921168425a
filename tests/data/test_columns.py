import datetime
import decimal
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.data import BadCell, Column, Kind, Schema, read_values
from estkit.errors import UsageError

NOON = "2024-01-31T12:00:00"
ABSENT = [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), "NA"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (Kind.NUMBER, [2, "2", b"2", np.int8(2), np.array(2.0), decimal.Decimal("2.00")], 2),
        (
            Kind.NUMBER,
            [datetime.timedelta(minutes=1), np.timedelta64(1, "m"), pd.Timedelta("1min")],
            60,
        ),
        (Kind.CATEGORY, [7, 7.0, "7.0", np.str_(" 7"), np.float32(7), decimal.Decimal("7.0")], "7"),
        (Kind.CATEGORY, [10**30 + 1, decimal.Decimal(10**30 + 1)], str(10**30 + 1)),
        (Kind.CATEGORY, [0.1, np.float32(0.1)], "0.1"),
        (Kind.CATEGORY, [True, np.True_, "TRUE"], "true"),
        (Kind.TEXT, ["Zu\u0308rich\xa0HB\u3000", "Zürich HB".encode()], "Zürich HB"),
        (
            Kind.DATE,
            [
                datetime.datetime(2024, 1, 31, 12),
                pd.Timestamp(NOON),
                np.datetime64(NOON, "ns"),
                "1/31/2024 12:00 PM",
                "31/1/2024 12:00",
            ],
            NOON,
        ),
        (Kind.DATE, [datetime.date(1, 2, 3), np.datetime64("0001-02-03")], "0001-02-03T00:00:00"),
        (
            Kind.TOKENS,
            [["a", "b"], ("a", b"b"), np.array(["a", "b"]), "a b", "['a' 'b']"],
            ["a", "b"],
        ),
        (
            Kind.NUMERIC_SEQUENCE,
            [[0.1, 2], np.array([[0.1], [2]]), [decimal.Decimal("0.1"), "2"], "0.1 2", "[0.1, 2]"],
            [0.1, 2],
        ),
        (Kind.NUMBER, ABSENT, None),
        (Kind.CATEGORY, ABSENT, None),
        (Kind.DATE, ABSENT, None),
        (Kind.NUMERIC_SEQUENCE, ABSENT, []),
    ],
)
def test_every_spelling_of_a_value_reads_alike(kind, values, expected):
    assert read_values(Column("x", kind), values).to_pylist() == [expected] * len(values)


@pytest.mark.parametrize("bad", ["many", object(), {"a": 1}, b"\xff", [1], math.inf, "1,234"])
def test_the_first_bad_value_is_reported_with_its_row(bad):
    with pytest.raises(BadCell) as raised:
        read_values(Column("x", Kind.NUMBER), ["1", 2, None, bad, "few"])
    assert raised.value.row == 3
    assert raised.value.problem.startswith(repr(bad)[:8])


CELLS = [
    *(None, 3, 2.125, True, "", "NA", "x y", "1.0", "2.125", "2,125", "2,5", "0.5", "2.125 €"),
    *("$2,125", "#REF!", "1/2/2024", "13/1/24", "1/13/2024", "2024-01-31", "[1, 2]", [1.5], ["a"]),
]
COLUMNS = [
    *(Column("x", kind) for kind in Kind if kind not in (Kind.IGNORED, Kind.DATES)),
    *(Column("x", Kind.NUMBER, decimal=mark) for mark in ".,"),
    *(Column("x", Kind.DATE, date_order=order, first_year=1900) for order in ("mdy", "ymd")),
]


@settings(max_examples=60)
@given(st.sampled_from(COLUMNS), st.lists(st.sampled_from(CELLS), max_size=6))
def test_each_value_is_read_as_in_a_file_of_its_own(shared_files, column, values):
    accepted, expected = [], []
    for value in values:
        try:
            (row,) = shared_files.read([{"x": value}], Schema(1, (column,)), labelled=False)
        except UsageError:
            with pytest.raises(BadCell):
                read_values(column, [*accepted, value])
        else:
            accepted.append(value)
            expected.append(row["x"])
    np.testing.assert_equal(read_values(column, accepted).to_pylist(), expected)


def test_a_whole_step_may_be_missing(files):
    column, rows = Column("x", Kind.NUMERIC_SEQUENCE, 2), [[None, [1, 2], None], [None]]
    expected = [[math.nan, math.nan, 1, 2, math.nan, math.nan], [math.nan, math.nan]]
    np.testing.assert_equal(read_values(column, rows).to_pylist(), expected)
    np.testing.assert_equal(read_values(column, rows[1:]).to_pylist(), expected[1:])
    read = files.read(files.columns(x=rows), Schema(2, (column,)), labelled=False)
    np.testing.assert_equal([row["x"] for row in read], expected)
