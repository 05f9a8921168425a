"""The schema of series to forecast: which columns change, and the step, season and window."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from estkit.columns import Column, Kind
from estkit.columns.series import steps
from estkit.columns.series.steps import Forecast
from estkit.data import named_columns, series
from estkit.data.inference.sequences import as_steps, refuse_lists
from estkit.data.inference.survey import infer_schema
from estkit.data.notices import once
from estkit.data.reading import read_rows
from estkit.data.schema import Schema
from estkit.errors import UsageError, listing, warn_once
from estkit.formats.options import ReadOptions
from estkit.formats.sources import Data, name_of
from estkit.targets.base import Label, Task

_SAMPLED_PAIRS = 20_000  # of each part
_SAMPLED_SERIES, _SAMPLED_STEPS = 20, 1200
_FEWEST_VALUES = 4
_OUTPUTS = ("prediction", "future_times")


@once()
def infer_forecast(
    data: Data,
    options: ReadOptions,
    *,
    label: str,
    time_column: str,
    horizon: int,
    sequence_by: Sequence[str] = (),
    known_columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    step: str | None = None,
    season: int | None = None,
    window: int | None = None,
) -> Schema:
    """As `infer_schema`. The arguments are the settings of `pipeline.train` with those names."""
    rows, where = infer_schema(data, options, ignore=[*ignore, *sequence_by]), name_of(data)
    time = named_columns.time_column_of(data, rows, options, time_column)
    target = named_columns.find(rows, label, "label")
    ids = [named_columns.find(rows, name, "sequence_by") for name in sequence_by]
    known = [named_columns.find(rows, name, "known_columns") for name in known_columns]
    _check_roles(target, time, ids, known)
    if target.kind is not Kind.NUMBER:  # A few counts may have passed for categories.
        target = Column(target.name, Kind.NUMBER, decimal=options.decimal)
    notes = {target: "its history", time: "the times"} | dict.fromkeys(ids, "names the series")
    notes |= dict.fromkeys(known, "known in the future")
    noted = {c.name: dataclasses.replace(c, note=note) for c, note in notes.items()}
    rows = dataclasses.replace(rows, columns=tuple(noted.get(c.name, c) for c in rows.columns))
    refuse_lists(rows)

    names = tuple(column.name for column in ids)
    survey = _Survey([c.name for c in rows.features if c.name not in noted], target.name)
    batches = read_rows(data, rows, options, ids=names)
    for part in series.parts(batches, time, target.name, names, where):
        survey.add(part)
    if survey.longest < _FEWEST_VALUES:
        raise UsageError(
            f"{where}: no series has {_FEWEST_VALUES} values of {target.name!r}, so there is "
            "nothing to learn from. Check --sequence_by and --label."
        )
    found, season = survey.step_and_season(time, step, season, where)
    forecast = Forecast(
        target.name,
        time.name,
        names,
        tuple(column.name for column in known),
        found,
        horizon,
        season,
        window or _usual_window(horizon, season, survey.span(found)),
    )

    def settled(column: Column) -> Column:
        if column.name in noted and column.name not in names:
            return dataclasses.replace(column, kind=series.LIST_OF[column.kind])
        if column.name in survey.changing:
            return as_steps(column)
        return dataclasses.replace(column, missing=survey.missing[column.name])

    return dataclasses.replace(
        rows,
        rows=survey.count,
        columns=tuple(map(settled, rows.columns)),
        labels=(Label(target.name, Task.FORECAST),),
        forecast=forecast,
    )


class _Survey:
    """What the series show, in memory that hardly grows with their number."""

    def __init__(self, others: list[str], label: str) -> None:
        self._others, self._label = others, label
        self.count = self.longest = 0
        self.changing: set[str] = set()
        self.missing: collections.Counter[str] = collections.Counter()
        self._pairs: list[np.ndarray] = []
        self._series: list[tuple[np.ndarray, np.ndarray]] = []  # The longest: times and values.

    def add(self, part: series.Part) -> None:
        part.blank_future(self._others)
        for name in self._others:
            constants, row = part.constants(name)
            self.missing[name] += constants.null_count
            self.changing.update([name] * (row is not None))
        sizes = np.bincount(part.owners, part.has_label)
        self.count, self.longest = self.count + len(sizes), max(self.longest, int(sizes.max()))
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(part.owners) == 0))
        self._pairs.append(part.times[rows[:_SAMPLED_PAIRS, None] + [0, 1]])
        values = part.rows[self._label].to_numpy(zero_copy_only=False)
        for index in np.argsort(-sizes, kind="stable")[:_SAMPLED_SERIES]:
            own = np.flatnonzero((part.owners == index) & part.has_label)
            self._series.append((part.times[own], values[own]))
        self._series = sorted(self._series, key=lambda each: -len(each[1]))[:_SAMPLED_SERIES]

    def span(self, step: steps.Step) -> int:
        """Of the series with most values, with its gaps."""
        first, *_, last = steps.scale_of(step, self._series[0][0])
        return int(step.between(first, last)) + 1

    def step_and_season(
        self, time: Column, given: str | None, season: int | None, where: str
    ) -> tuple[steps.Step, int]:
        earlier, later = np.concatenate(self._pairs).swapaxes(0, 1)
        step = steps.find_step(earlier, later, time.kind is Kind.DATE, given)
        if self.span(step) > 2 * self.longest:
            warn_once(
                f"{where}: with a step of {step}, most values are missing. If a time without a row "
                "means 0, add those rows; if the step is wrong, pass --step."
            )
        if season or time.kind is Kind.DATE:
            return step, season or steps.calendar_season(step, self.span(step))
        grids = []
        for times, values in (each for each in self._series if len(each[1])):
            back = step.between(times[:, 0], times[-1, 0])
            grids.append(np.full(min(back[0] + 1, _SAMPLED_STEPS), np.nan))
            grids[-1][back[back < _SAMPLED_STEPS]] = values[back < _SAMPLED_STEPS]
        return step, steps.seen_season(grids)


def _usual_window(horizon: int, season: int, span: int) -> int:
    """Several horizons and seasons, or fewer if they are long, in a whole number of seasons."""
    wanted = max(min(max(7.5 * horizon, 8 * season, 128), 1024), 2 * horizon, 3 * season)
    return season * math.ceil(min(wanted, span, steps.MOST_STEPS - season) / season)


def _check_roles(label: Column, time: Column, ids: list[Column], known: list[Column]) -> None:
    counts = collections.Counter(column.name for column in (label, time, *ids, *known))
    if twice := [name for name, count in counts.items() if count > 1]:
        raise UsageError(
            f"{listing(twice)} may be only one of --label, --time_column, --sequence_by and "
            "--known_columns, and only once."
        )
    for column in (time, *ids):
        if column.name in _OUTPUTS or column.name.startswith("quantile_"):
            raise UsageError(f"Column {column.name!r} has the name of an output. Rename it.")
    if time.kind is Kind.TIME:
        raise UsageError(f"--time_column {time.name!r} has times of day. Add their dates.")
    for column in known:
        if column.kind not in (Kind.NUMBER, Kind.CATEGORY):
            reason = f"{column.kind} ({column.note})" if column.note else column.kind
            raise UsageError(
                f"--known_columns takes numbers and categories, and {column.name!r} is {reason}. "
                "Leave it out."
            )
