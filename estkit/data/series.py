"""A table with a row for each series and time, as a row of lists for each series to forecast."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import Column, Kind, kind_of
from estkit.columns.series.steps import Forecast, scale_of
from estkit.data import long_format
from estkit.data.grouping import grouped
from estkit.data.schema import Schema
from estkit.errors import UsageError
from estkit.formats import cells, zones

LIST_OF = long_format.SEQUENCE_OF | {Kind.DATE: Kind.DATES}
_ITEM_OF = {whole: item for item, whole in LIST_OF.items()}
_ROW = " row"  # No column's name starts with a space.


def row_schema(schema: Schema) -> Schema:
    """How the rows are read. The label is a number like any other, since it may be missing."""
    columns = (dataclasses.replace(c, kind=_ITEM_OF.get(c.kind, c.kind)) for c in schema.columns)
    return dataclasses.replace(schema, columns=tuple(columns), labels=(), forecast=None)


class Part(long_format.Sequences):
    """Whole series, each in the order of its times.

    Attributes:
        times: For each row, its instant and its time on the clock, as `steps` counts them.
        origins: For each row, the last row of its series that has a label, or else the first.
    """

    def __init__(
        self, rows: pa.RecordBatch, owners: np.ndarray, key: str, time: Column, label: str, at: str
    ) -> None:
        self.rows, self._time, self._where = rows, time, at
        times = self._minutes() if time.kind is Kind.DATE else self._whole_numbers()
        order = np.lexsort([times[:, 0], owners])
        super().__init__(rows.take(order), np.bincount(owners - owners.min()), key)
        self.times, places = times[order], np.arange(len(order))
        self.has_label = cells.mask(self.rows[label].is_valid())
        last = np.maximum.reduceat(places * self.has_label, self.starts)
        self.origins = np.maximum(last, self.starts)[self.owners]
        self.refuse_repeats(self.times[:, 0])

    @property
    def is_future(self) -> np.ndarray:
        return np.arange(len(self.rows)) > self.origins

    def refuse_repeats(self, times: np.ndarray) -> None:
        for row in np.flatnonzero((np.diff(times) == 0) & (np.diff(self.owners) == 0))[:1]:
            raise UsageError(
                f"{self._where}: {self.id_of(row)} has one time twice, in {self._row(row)} and "
                f"{self._row(row + 1)}. Remove or add up such rows or, if they are of different "
                "series, name each column that tells them apart with --sequence_by."
            )

    def steps_ahead(self, forecast: Forecast) -> np.ndarray:
        """Of each row, from its series' origin."""
        step, times = forecast.step, scale_of(forecast.step, self.times)
        self.refuse_repeats(times)
        for row in np.flatnonzero(~step.fits(times[self.origins], times))[-1:]:
            other = f" from {self._row(self.origins[row])}" * bool(row != self.origins[row])
            raise UsageError(
                f"{self._where}: in {self.id_of(row)}, {self._row(row)} is off the step of "
                f"{step}{other}. Correct or round the times, or train with another --step."
            )
        return step.between(times[self.origins], times)

    def blank_future(self, names: Iterable[str]) -> None:
        """Blanks these columns after each series' origin, so that nothing there is read."""
        kept = pa.array(np.arange(len(self.rows)), mask=self.is_future)
        for name in names:
            index = self.rows.schema.get_field_index(name)
            self.rows = self.rows.set_column(index, name, self.rows[name].take(kept))

    def _row(self, row: int) -> str:
        shown = self.rows[self._time.name][row].as_py()
        shown = f"{shown:.15g}" if isinstance(shown, float) else shown
        return f"row {self.rows[_ROW][row].as_py():,} ({shown})"

    def _minutes(self) -> np.ndarray:
        seconds, fractions = kind_of(self._time).sort_keys(self.rows[self._time.name])
        self._refuse((seconds % 60 > 0) | (fractions > 0), "on a whole minute")
        starts, offsets = zones.changes(self._time.time_zone or "UTC")
        instants = seconds // 60
        return np.stack([instants, instants + offsets[starts.searchsorted(instants, "right")]], 1)

    def _whole_numbers(self) -> np.ndarray:
        numbers = self.rows[self._time.name].to_numpy()
        self._refuse((numbers % 1 > 0) | (abs(numbers) >= 2**53), "a whole number below 2**53")
        return np.stack([numbers, numbers], 1).astype(np.int64)

    def _refuse(self, is_bad: np.ndarray, what: str) -> None:
        for row in np.flatnonzero(is_bad)[:1]:
            raise UsageError(
                f"{self._where}: the {self._time.name!r} of {self._row(row)} is not {what}. Round "
                "the times, or number the steps."
            )


def parts(
    batches: Iterable[pa.RecordBatch],
    time: Column,
    label: str,
    series_by: Sequence[str],
    where: str,
    by_id: bool = True,
) -> Iterator[Part]:
    """In the order of the series' names if `by_id`, and else in that of their first rows."""
    key = f" {', '.join(series_by) or 'the series'}"

    def keyed() -> Iterator[pa.RecordBatch]:
        done = 1
        for batch in long_format.with_ids_and_times(batches, series_by, time.name, where):
            ids = (batch[name].cast(pa.string()) for name in series_by)
            escaped = [pc.replace_substring_regex(each, r"[,\\]", r"\\\0") for each in ids]
            joined = pc.binary_join_element_wise(*escaped or [pa.repeat(label, len(batch))], ", ")
            batch = batch.append_column(_ROW, pa.array(np.arange(len(batch)) + done))
            yield batch.append_column(key, joined)
            done += len(batch)

    for rows, owners in grouped(keyed(), key, by_id, where):
        yield Part(rows, owners, key, time, label, where)


def examples(
    batches: Iterable[pa.RecordBatch], schema: Schema, where: str, to_score: bool
) -> Iterator[pa.RecordBatch]:
    """Each series' names and features. Unless `to_score`, each must be fit to forecast."""
    forecast = schema.forecast
    assert forecast
    columns = {column.name: column for column in row_schema(schema).features}
    time, stepwise = columns[forecast.time], {c.name for c in schema.features if c.kind in _ITEM_OF}
    for part in parts(batches, time, forecast.label, forecast.series_by, where, to_score):
        ahead = part.steps_ahead(forecast)
        part.blank_future(columns.keys() - {forecast.time, *forecast.known})
        if not to_score:
            _check_future(part, ahead, forecast, [columns[name] for name in forecast.known], where)
        names = [*forecast.series_by, *columns]
        yield pa.record_batch({name: part.joined(name, name in stepwise, where) for name in names})


def _check_future(
    part: Part, ahead: np.ndarray, forecast: Forecast, known: list[Column], where: str
) -> None:
    for row in part.starts[~part.has_label[part.origins[part.starts]]][:1]:
        raise UsageError(
            f"{where}: {part.id_of(row)} has no value of {forecast.label!r} to forecast from. "
            "Add its history, or remove its rows."
        )
    for column in known:
        has_value = (ahead > 0) & (ahead <= forecast.horizon)
        if column.kind is Kind.NUMBER and not column.missing:
            has_value &= cells.mask(part.rows[column.name].is_valid())
        counts = np.bincount(part.owners, has_value)
        for index in np.flatnonzero(counts < forecast.horizon)[:1]:
            raise UsageError(
                f"{where}: {part.id_of(part.starts[index])} has {column.name!r} for "
                f"{counts[index]:.0f} of the {forecast.horizon:,} steps after its last "
                f"{forecast.label!r}. Give each such step a row, with {forecast.label!r} empty."
            )
