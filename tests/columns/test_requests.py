"""The graph reads a request's values as Python's own libraries and the file readers do."""

import functools
import sys
import unicodedata

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings

from estkit import data
from estkit.columns import kind_of, normalization
from estkit.columns.requests import read_request
from estkit.data import Column, Kind
from estkit.runtime.failures import failed_check

v1 = tf.compat.v1


def runner(function, dtype=tf.string, shape=(None,)):
    with tf.Graph().as_default():
        fed = v1.placeholder(dtype, shape)
        result, session = function(fed), v1.Session()
        session.run(v1.tables_initializer())

    def run(values):
        values = np.array(values, dtype.as_numpy_dtype)
        return [
            v.decode() if isinstance(v, bytes) else v for v in session.run(result, {fed: values})
        ]

    return run


@functools.cache
def composer():
    return runner(normalization.compose)


@functools.cache
def reader(column):
    dtype = tf.float64 if column.kind is Kind.NUMBER else tf.string
    return runner(lambda fed: read_request([column], {column.name: fed})[column.name], dtype)


def test_every_character_is_composed_from_its_parts():
    characters = (chr(point) for point in range(sys.maxunicode))
    whole = [c for c in characters if not unicodedata.is_normalized("NFD", c)]
    texts = [*whole, *(unicodedata.normalize("NFD", c) for c in whole)]
    assert composer()(texts) == [unicodedata.normalize("NFC", text) for text in texts]


LETTERS = "aeouAω\0 êệǖ\u212b가각\u1100\u1161\u11a8\u0b47\u0b3e\u0cc6\u0cc2\u0cd5\u0958か"
MARKS = "\u0300\u0301\u0302\u0304\u0308\u031b\u0323\u0327\u0344\u0345\u05b0\u093c\u0f73\u3099"


@settings(max_examples=100)
@given(st.lists(st.text(LETTERS + MARKS, max_size=8), max_size=20))
def test_any_run_of_marks_is_composed_as_unicodedata_does(texts):
    assert composer()(texts) == [unicodedata.normalize("NFC", text) for text in texts]


PIECES = st.sampled_from(
    [
        *"\t \xa0\u2003\u3000\x1f1a",
        "e\u0301",
        "NA",
        "?",
        "TRUE",
        "False",
        ".0",
        ",00",
        ".000",
        *"-,'{",
    ]
)


@pytest.mark.parametrize(
    "column",
    [
        Column("c", Kind.CATEGORY),
        Column("c", Kind.CATEGORY, codes="as_written"),
        Column("c", Kind.TEXT, missing_values=("1", "a")),
        Column("c", Kind.SET),
    ],
)
@given(st.lists(st.lists(PIECES, max_size=3).map("".join), min_size=1, max_size=30))
def test_strings_are_spelled_as_in_a_file(column, values):
    assert reader(column)(values) == data.read_values(column, values).fill_null("").to_pylist()


@functools.cache
def hours():
    column = Column("t", Kind.TIME)
    return runner(
        lambda fed: kind_of(column).encoder_input(read_request([column], {"t": fed})["t"])
    )


@given(st.times(), st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p", "%I:%M:%S.%f\u202f%p"]))
def test_a_time_of_day_is_the_hours_since_midnight(time, form):
    expected = time.hour + time.minute / 60 + (time.second + time.microsecond / 1e6) / 3600
    np.testing.assert_allclose(hours()([time.strftime(form), "-"]), [expected, np.nan], atol=1e-12)


FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d %H:%M",
    "%Y-%m-%dT%H:%M:%S+02:00",
    "%Y-%m-%d %H:%M:%S -0330",
    "%Y-%m-%d %H:%M IST",
    "%Y-%m-%d %H:%M+25",
    "%a %b %d %H:%M:%S CEST %Y",
    "%d.%m.%Y",
    "%d/%m/%Y %I:%M:%S %p",
    "%m/%d/%y",
    "%y-%m-%d",
    "%d %b %Y",
    "%A, %B %d, %Y",
    "%a %b %d %H:%M:%S %Y",
    "%Y年%m月%d日",
    *("20%y-%m", "%b 20%y", "20%yQ3", "Q4 19%y", "\uff12\uff10%y/%d"),
]


@pytest.mark.parametrize(
    ("order", "first_year", "zone"),
    [("dmy", None, None), ("mdy", 1930, "UTC"), ("ymd", None, "ignored"), (None, None, None)],
)
@settings(max_examples=60)
@given(st.datetimes(), st.sampled_from(FORMATS), st.sampled_from(["", "31", "00", "29"]))
def test_a_date_is_read_or_refused_as_in_a_file(order, first_year, zone, moment, form, wrong_day):
    column = Column("day", Kind.DATE, date_order=order, first_year=first_year, time_zone=zone)
    text = moment.strftime(form.replace("%d", wrong_day or "%d"))
    try:
        expected = data.read_values(column, [text, "NaT"]).fill_null("").to_pylist()
    except data.BadCell:
        with pytest.raises(tf.errors.InvalidArgumentError, match="day"):
            reader(column)([text])
    else:
        assert reader(column)([text, "NaT"]) == expected


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        (
            Column("x", Kind.NUMBER),
            [np.nan, -np.inf],
            "x in row 1 of the request: -inf is infinite",
        ),
        (Column("d", Kind.DATE), ["2023-02-29"], "d in row 0 of the request: 2023-02-29 is not a"),
        (Column("d", Kind.DATE), ["2024|1||1||||"], "is not a date"),
        (Column("d", Kind.DATE), ["01/02/2024"], "the day or the month first"),
        (
            Column("t", Kind.TIME),
            ["8:30", "25:00"],
            "t in row 1 of the request: 25:00 is not a time",
        ),
        (Column("s", Kind.SET), ["a," * 1001], "has over 1,000 members"),
        (Column("t", Kind.TEXT), ["a" * (4 * 2**20 + 1)], "4194305 bytes exceed the limit"),
    ],
)
def test_a_refusal_names_the_column_the_row_and_the_value(column, values, message):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        reader(column)(values)
    assert message in failed_check(caught.value)
