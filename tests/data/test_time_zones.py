import datetime
import json
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit import UsageError
from estkit.columns.date import spellings as dates
from estkit.data import (
    Column,
    Kind,
    ReadOptions,
    Schema,
    digest,
    infer_schema,
    read_typed,
    read_values,
)
from estkit.data.named_columns import with_time_zones

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone.utc)
YEAR = [START + datetime.timedelta(hours=31 * n) for n in range(280)]


def written(zone, moments=YEAR):
    return [moment.astimezone(ZoneInfo(zone)).isoformat() for moment in moments]


def zone_of(values):
    return infer_schema(pa.table({"t": values})).columns[0].time_zone


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin", "Pacific/Auckland"])
def test_a_year_of_offsets_gives_a_zone_with_the_same_clock(zone):
    assert written(zone_of(written(zone))) == written(zone)


def test_a_zone_is_the_one_named_else_a_fixed_offset_else_none():
    winter = YEAR[:20]
    assert zone_of(pa.array(winter, pa.timestamp("us", "Europe/Paris"))) == "Europe/Paris"
    assert zone_of(written("Europe/Paris", winter)) == "+01:00"
    assert zone_of([text[:19] for text in written("UTC")]) is None


def test_dates_from_several_zones_get_the_commonest(caplog):
    assert zone_of(written("Asia/Tokyo") + written("UTC")[:99]) == "+09:00"
    assert "several time zones" in caplog.text


def test_an_ambiguous_name_is_refused_where_zones_count():
    value = ["2024-01-31 10:00 IST"]
    assert read_values(Column("t", Kind.DATE), value).to_pylist() == ["2024-01-31T10:00:00"]
    with pytest.raises(UsageError, match=r"row 1, column 't'.*IST.*Write its offset"):
        next(iter(_read(value, Column("t", Kind.DATE, time_zone="UTC"))))


def _read(values, column):
    return read_typed(pa.table({"t": values}), Schema(1, (column,)), labelled=False)


@given(
    st.datetimes(datetime.datetime(1920, 1, 1), datetime.datetime(2099, 1, 1)),
    st.sampled_from(["UTC", "America/St_Johns", "Asia/Kathmandu", "Europe/London"]),
)
def test_an_instant_survives_text_python_and_arrow(moment, zone):
    moment = moment.replace(tzinfo=datetime.timezone.utc)
    local = moment.astimezone(ZoneInfo(zone))
    if local.utcoffset().total_seconds() % 60:  # A city's own time, before it joined a zone.
        local = moment
    column = Column("t", Kind.DATE, time_zone="Asia/Tokyo")
    on_clock = moment.astimezone(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)
    values = read_values(column, [local, local.isoformat(), pd.Timestamp(local), on_clock])
    (typed,) = _read(pa.array([moment], pa.timestamp("us", zone)), column)
    seconds, fractions = dates.instants(pa.concat_arrays([values, typed["t"]]), column.time_zone)
    assert seconds.tolist() == [moment.replace(microsecond=0).timestamp()] * 5
    assert fractions.tolist() == [moment.microsecond / 10**6] * 5


@pytest.mark.parametrize(
    "times",
    [
        ["2024-10-27T02:30:00+02:00", "2024-10-27T02:00:00+01:00", "2024-10-27T02:30:00+01:00"],
        ["2024-03-01 10:00:00", "2024-03-01 10:00:00.000000001", "2024-03-01 10:00:00.25"],
    ],
)
def test_steps_are_ordered_by_their_instants(files, times):
    path = files.columns(id=["a"] * 3, t=times[::-1], x=[3.5, 2.5, 1.5])
    schema = infer_schema(path, sequence_by="id", time_column="t")
    assert files.read(path, schema, labelled=False) == [{"id": "a", "x": [1.5, 2.5, 3.5]}]


def test_one_instant_in_two_zones_is_a_tie(files):
    path = files.columns(id=["a"] * 2, t=["2024-01-01T09:00+09:00", "2024-01-01T00:00Z"], x=[1, 2])
    with pytest.raises(UsageError, match="has two rows with t"):
        infer_schema(path, sequence_by="id", time_column="t")


def test_a_stored_schema_drops_zones_and_a_new_model_from_it_does_not(files):
    content = {"format_version": 2, "rows": 2, "columns": [{"name": "t", "kind": "date"}]}
    schema, path = Schema.load(files.write(json.dumps(content))), files.columns(t=written("Japan"))
    assert files.read(path, schema, labelled=False)[0] == {"t": "2024-01-01T09:00:00"}
    assert with_time_zones(path, schema, ReadOptions()).columns[0].time_zone == "+09:00"


def test_a_frames_digest_is_that_of_its_clock_times():
    typed = pa.array([START.replace(microsecond=5)], pa.timestamp("us", "Asia/Tokyo"))
    assert digest(pa.table({"t": typed})) == digest(pa.table({"t": ["2024-01-01 09:00:00"]}))
