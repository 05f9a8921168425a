"""Units, durations, times of day, sets, and the user's own markers for a missing value."""

import datetime
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import BadCell, Column, Kind, ReadOptions, Schema, infer_schema, read_values
from estkit.errors import UsageError

AMOUNTS = [round(value, 2) for value in np.random.default_rng(0).uniform(1, 9000, 30).tolist()]
GERMAN = str.maketrans(".,", ",.")


def column_of(files, values, name="x", **options):
    schema = files.infer(
        files.columns(**{name: values}, z=AMOUNTS[:1] + [2] * (len(values) - 1)), None, **options
    )
    return schema.columns[0]


@pytest.mark.parametrize(
    ("form", "marks", "unit"),
    [
        *((f"{{}} {unit}", {}, unit) for unit in ["kg", "km/h", "m2", "sq ft", "°C", "l/100km"]),
        ("{}m", {}, "m"),
        ("{}円", {}, "円"),
        ("CHF {}", {}, "CHF"),
        ("Rs.{}", {}, "Rs."),
        ("${}/night", {}, "$ /night"),
        ("R$ {}", GERMAN, "R$"),
        ("{}\xa0€", GERMAN, "€"),
        ("{} zł", GERMAN, "zł"),
    ],
)
def test_a_unit_is_stored_and_taken_off_inputs_and_labels(files, caplog, form, marks, unit):
    written = [form.format(f"{each:,.2f}".translate(marks)) for each in AMOUNTS]
    path = files.columns(x=written, y=written)
    schema = files.infer(path)
    assert (schema.columns[0].unit, schema.label.unit) == (unit, unit)
    assert files.read(path, schema) == [{"x": each, "y": each} for each in AMOUNTS]
    schema.save(files.directory / "schema.json")
    assert Schema.load(files.directory / "schema.json") == schema
    assert not caplog.messages


def test_spellings_of_one_unit_and_of_an_amount():
    def read(unit, *values):
        return read_values(Column("x", Kind.NUMBER, unit=unit), values).to_pylist()

    assert read("kg", "-2kg", "3 KGS.", "4", 5, "(6 kg)", "1e3 kg", "-") == [
        -2,
        3,
        4,
        5,
        -6,
        1000,
        None,
    ]
    assert read("€", "EUR 2", "3 euros", "-€4", "€ -5", "6.- €") == [2, 3, -4, -5, 6]
    assert read("₹", "₹5,50,000", "Rs 1,200") == [550_000, 1200]
    assert read("R$", "R$ 1.200") == [1200]
    day = datetime.timedelta(days=1)
    for unit, value in [("kg", "$2"), ("$", "€2"), ("$", "C$2"), ("mW", "2 MW"), ("days", day)]:
        with pytest.raises(BadCell, match="is in"):
            read(unit, value)


@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize(("usual", "odd"), [("{} kg", "{} lb"), ("${}", "£{}")])
def test_mixed_units_are_named(files, name, usual, odd):
    written = [(odd if row in (3, 7) else usual).format(n) for row, n in enumerate(AMOUNTS)]
    with pytest.raises(UsageError, match=r"in '(kg|\$)'.*\n.*'(lb|£)' 2 times \(line 4, line 8\)"):
        files.infer(files.columns(**{"x": AMOUNTS, "y": AMOUNTS, name: written}))


def test_thousands_are_not_mixed_with_units_of_one(files):
    with pytest.raises(UsageError, match="in 'k', and others with no unit"):
        column_of(files, [f"{n / 10}k" for n in range(11, 41)] + [str(n) for n in range(850, 860)])


@pytest.mark.parametrize(
    ("values", "kind", "unit"),
    [
        ([f"{row}{seat}" for row in range(1, 20) for seat in "AB"], Kind.CATEGORY, None),
        ([f"{row}A" for row in range(1, 30)], Kind.CATEGORY, None),
        (["1st", "2nd", "3rd", "4th"], Kind.CATEGORY, None),
        ([f"BA {n}" for n in range(100, 125)], Kind.CATEGORY, None),
        ([f"RM{n}" for n in range(100, 125)], Kind.CATEGORY, None),
        ([f"{n} Mar" for n in range(1, 29)], Kind.CATEGORY, None),
        (["4GB", "8GB", "1TB"], Kind.CATEGORY, None),
        (["1 stop", "2 stops", "non-stop"], Kind.CATEGORY, None),
        (["1:10", "1:50", "1:100"], Kind.CATEGORY, None),
        (["1M", "3M", "1W"], Kind.CATEGORY, None),
        (["5-speed", "6-speed"], Kind.CATEGORY, None),
        (["5'11\"", "6'2\""], Kind.CATEGORY, None),
        (["1 year", "36 years"], Kind.NUMBER, "years"),
        (["90 min", "120 min"], Kind.NUMBER, "min"),
        (["2h 50m", "19h", "5m"], Kind.NUMBER, "h:mm:ss"),
        (["0:15:25", "2:09:37"], Kind.NUMBER, "h:mm:ss"),
        (["13:10:00", "125:10:00"], Kind.NUMBER, "h:mm:ss"),
        (["59:30", "1:02:03"], Kind.NUMBER, "m:ss"),
        (["3:45", "4:12"], Kind.NUMBER, "m:ss"),
        (["08:30", "09:15"], Kind.TIME, None),
        (["8:30:05", "17:00:00"], Kind.TIME, None),
        (["8:30 AM", "9 pm"], Kind.TIME, None),
    ],
)
def test_what_a_column_is_taken_for(files, values, kind, unit):
    column = column_of(files, values * 5 + values[-1:])
    assert (column.kind, column.unit) == (kind, unit)


def test_a_name_settles_a_clock_and_a_guess_is_voiced(files, caplog):
    assert column_of(files, ["8:30", "9:15"], "departure").kind is Kind.TIME
    assert column_of(files, ["08:30", "19:15"], "sleep_hours").unit == "h:mm"
    assert not caplog.messages
    assert column_of(files, ["08:30", "19:15"], "duration").unit == "m:ss"
    assert "read as minutes and seconds" in caplog.text


@given(st.timedeltas(datetime.timedelta(-400), datetime.timedelta(400)))
def test_durations_as_python_and_pandas_write_them(span):
    written = [span, str(span), str(pd.Timedelta(span)), pd.Timedelta(abs(span)).isoformat()]
    found = read_values(Column("x", Kind.NUMBER, unit="h:mm:ss"), written).to_pylist()
    assert found == pytest.approx(
        [span.total_seconds()] * 3 + [abs(span).total_seconds()], abs=1e-6
    )


def test_durations_as_people_write_them():
    def read(unit, *values):
        return read_values(Column("x", Kind.NUMBER, unit=unit), values).to_pylist()

    assert set(read("h:mm", "1:20", "1h 20m", "1h20", "1 Hour, 20 mins", "80 min", "PT80M")) == {
        4800
    }
    assert read("m:ss", "3:45", "-0:30", "1:02.5", "1,5 h", "NaT") == [225, -30, 62.5, 5400, None]
    for value in ("3:45", "P1M", "3M", "1:75:00", "PT"):
        with pytest.raises(BadCell, match="not a duration"):
            read("h:mm:ss", value)


@given(st.times())
def test_times_of_day(time):
    whole = time.replace(microsecond=0)
    written = [whole, f"{whole:%I:%M:%S %p}", f"{whole.hour}:{whole:%M:%S}.000", time]
    *found, exact = read_values(Column("x", Kind.TIME), written).to_pylist()
    assert found == [whole.isoformat()] * 3
    assert exact.rstrip("0") == time.isoformat().rstrip("0")


def test_typed_times_and_durations_are_read_as_their_text(files):
    spans = [datetime.timedelta(minutes=n) for n in (5, 1500, 61)]
    times = [datetime.time(8, 30), datetime.time(20, 5, 7), datetime.time(0, 0)]
    frame = pd.DataFrame({"a": times, "b": spans, "y": spans})
    sources = (
        frame,
        files.workbook(sheet=[[*frame], *zip(times, spans, spans, strict=True)]),
        frame.to_csv(index=False),
    )
    expected = [
        {"a": str(time), "b": span.total_seconds(), "y": span.total_seconds()}
        for time, span in zip(times, spans, strict=True)
    ]
    for trained_on in sources:
        schema = files.infer(trained_on)
        assert [files.read(each, schema) for each in sources] == [expected] * 3


def test_steps_may_have_units_and_be_ordered_by_the_clock(files):
    content = "id,t,x,y\n1,1 PM,2 kg,a\n1,9 AM,3 kg,a\n2,8 AM,4 kg,b\n2,12:30 AM,5 kg,b\n"
    schema = infer_schema(
        path := files.write(content), label="y", sequence_by="id", time_column="t"
    )
    assert [row["x"] for row in files.read(path, schema)] == [[3, 2], [5, 4]]


def joined(separator, parts, sizes, ordered=False):
    random = np.random.default_rng(1)
    rows = (random.choice(parts, random.choice(sizes), replace=False) for _ in range(200))
    return [separator.join(sorted(row) if ordered else row) for row in rows]


EXTRAS = ["wifi", "pool", "gym", "hot tub", "bar", "spa"]
PLACES = ["Portland, OR", "Salem, OR", "Portland, ME", "Austin, TX", "Waco, TX", "Salem, MA"]
CLAUSES = [f"the {thing} was very {how}" for thing in EXTRAS for how in ("good", "bad")]


@pytest.mark.parametrize(
    ("values", "separator"),
    [
        (joined(",", EXTRAS, [1, 2, 3, 4]), ","),
        (joined(" | ", EXTRAS, [1, 2, 3], ordered=True), "|"),
        (joined(";", EXTRAS, [3]), ";"),
        (joined(",", [*"123456"], [1, 2, 3, 4]), ","),
        (PLACES * 9, None),
        ([*PLACES, "Portland", "Austin", "Hyde Park, Austin, TX"] * 9, None),
        (joined(",", ["JFK", "LAX", "ORD", "SFO"], [2]), None),
        (joined(", ", CLAUSES, [1, 2, 3]), None),
    ],
)
def test_sets_are_told_from_places_pairs_and_text(files, values, separator):
    column = column_of(files, values)
    assert (column.kind is Kind.SET, column.separator) == (bool(separator), separator)


def test_a_set_may_be_a_list_and_has_a_limit():
    column = Column("x", Kind.SET, separator="|")
    written = [" a | b c", ["a", "b c"], {"b c", "a"}, '["a", "b c"]', [], "{}", "NA"]
    assert read_values(column, written).to_pylist() == ["a|b c"] * 4 + [None] * 3
    with pytest.raises(BadCell, match="1,000 members"):
        read_values(column, ["a|" * 1001])


def test_strays_are_named_at_once_and_the_flag_that_is_offered_works(files, caplog):
    x, w = [*AMOUNTS] * 2, [f"{each} kg" for each in AMOUNTS] * 2
    x[2], x[5], x[40], x[41], w[9] = "-inf", "tbd", "tbd", "no, sorry", "unknown"
    path = files.columns(x=x, w=w, y=["a", "b"] * 30)
    with pytest.raises(UsageError) as raised:
        files.infer(path)
    message = str(raised.value)
    assert "'-inf' once (line 3); 'tbd' 2 times (line 6, line 41); 'no, sorry' once" in message
    assert "'w' has 'unknown' once (line 10)" in message
    given = shlex.split(message.partition("--missing_values")[2].splitlines()[0].lstrip("="))[0]
    schema = files.infer(path, missing_values=given)
    assert "1 in 'w', 4 in 'x'" in caplog.text
    schema.save(files.directory / "schema.json")
    rows = files.read(path, Schema.load(files.directory / "schema.json"))
    assert [n for n, row in enumerate(rows) if None in row.values()] == [2, 5, 9, 40, 41]


def test_numbers_as_markers(files):
    frame = pd.DataFrame(
        {"f": np.float32([-99.9, 1.5, np.inf]), "i": [-999, 5, 3], "c": ["a", "b", "-999.0"]}
    )
    frame["w"], frame["y"] = ["-999 kg", "1 kg", "2 kg"], [0.5, -999, 1.5]
    options = {"missing_values": (-999, -99.9, np.inf)}
    with pytest.raises(UsageError, match="row 2, column 'y': the label is missing"):
        files.infer(frame, **options)
    schema = infer_schema(frame, ReadOptions(**options))
    assert files.read(frame, schema, labelled=False) == [
        {"c": "a", "f": None, "i": None, "w": None, "y": 0.5},
        {"c": "b", "f": 1.5, "i": 5, "w": 1, "y": None},
        {"c": None, "f": None, "i": 3, "w": 2, "y": 1.5},
    ]


PIECES = [*"10.,:- $€%()|/", "kg", "h", "PM", "PT", "1:20", "days", "\uff11", "[", "e", "NA", "R$"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=3).map("".join), min_size=2, max_size=4))
def test_what_inference_accepts_can_be_read(shared_files, forms):
    values = [form.replace("1", str(n)) + end for n, form in enumerate(forms * 9) for end in "0 "]
    path = shared_files.columns(x=values)
    try:
        schema = shared_files.infer(path, None)
    except UsageError:
        return
    if schema.features:
        rows = shared_files.read(path, schema, labelled=False)
        assert len(rows) == len(values)
