"""Whether a new run forecasts and, if so, its schema."""

from __future__ import annotations

from estkit import data
from estkit.data import Schema
from estkit.data.inference.series import infer_forecast
from estkit.errors import UsageError
from estkit.formats import names
from estkit.pipeline.settings import FORECASTING, Settings
from estkit.pipeline.store.directory import LabelNames, Run
from estkit.targets.forecast import NEEDS

_UNUSED = ("id_column", "weight_column", "group_column", "validation_fraction", "warm_start_from")


def schema_of(
    train_data: data.Data, label: LabelNames, given: Settings, parent: Run | None
) -> Schema | None:
    """None for a run that does not forecast. `parent` is the source of any warm start."""
    stored = parent.schema if parent else Schema.load(given.schema) if given.schema else None
    is_asked = any(getattr(given, name) for name in FORECASTING) or "forecast" in (
        given.task,
        given.model,
    )
    if not (is_asked or (stored and stored.forecast)):
        return None
    unused = [name for name in _UNUSED if getattr(given, name) is not None]
    unused += [name for name in ("task", "model") if getattr(given, name) not in (None, "forecast")]
    if unused:
        raise UsageError(f"--{unused[0]} has no meaning in a forecast. Leave it out.")
    if stored:
        return _checked(stored, label, given)
    if not (isinstance(label, str) and given.time_column and given.horizon):
        raise UsageError(NEEDS)
    return infer_forecast(
        train_data,
        given.read_options,
        label=label,
        time_column=given.time_column,
        horizon=given.horizon,
        sequence_by=names.listed(given.sequence_by, None),
        known_columns=given.known_columns or (),
        ignore=given.ignore or (),
        step=given.step,
        season=given.season,
        window=given.window,
    )


def _checked(schema: Schema, label: LabelNames, given: Settings) -> Schema:
    if (forecast := schema.forecast) is None:
        raise UsageError(f"{given.schema} is not the schema of a forecast. Leave out --schema.")
    stated = vars(forecast) | {"time_column": forecast.time, "step": str(forecast.step)}
    stated |= {"sequence_by": [*forecast.series_by], "known_columns": [*forecast.known]}
    asked = vars(given) | {"label": label, "sequence_by": names.listed(given.sequence_by, None)}
    for name in ("label", "time_column", "sequence_by", "ignore", *FORECASTING):
        if asked[name] and asked[name] != stated.get(name):
            raise UsageError(
                f"--{name} disagrees with {given.schema}. Leave the flag out, or edit the schema."
            )
    return schema
