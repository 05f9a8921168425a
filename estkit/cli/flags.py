"""The flags, in groups that commands share."""

from __future__ import annotations

import csv
import dataclasses
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

from absl import flags

from estkit.errors import UsageError, suggestion


@final
@dataclasses.dataclass(frozen=True)
class Flag:
    """`parse` turns the flag's text into its value; `bool` makes it a switch with a --no form."""

    name: str
    help: str
    parse: Callable[[str], Any] = str
    repeatable: bool = False


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in next(csv.reader([text], skipinitialspace=True), ()))


def _sizes(text: str) -> list[int]:
    return [int(size) for size in _names(text)]


def _number_or_none(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _factors(text: str) -> dict[str, float]:
    return {name: float(factor) for name, factor in (pair.split("=") for pair in _names(text))}


_EXPECTED: dict[Callable[[str], Any], str] = {
    int: "a whole number",
    float: "a number",
    _sizes: "whole numbers, such as 128,64",
    _number_or_none: "a number or 'none'",
    _factors: "name=factor,name=factor",
}

MODEL_DIR = Flag("model_dir", "The folder with the run's checkpoints, settings and export.")
DATA = Flag("data", "A file, or a quoted glob.")
LABEL = Flag("label", "The column to predict.")
RAW_WEIGHTS = Flag("raw_weights", "Use the raw weights in place of their averages.", bool)
SEED = Flag("seed", "Decides the split, the row order, the first weights and dropout.", int)
MAX_STEPS = Flag("max_steps", "The most updates.", int)

SCHEMA = (
    Flag("task", "auto, binary, multiclass, multilabel, regression or tagging."),
    Flag("ignore", "Columns that are not inputs: a,b,c.", _names),
    Flag("id_column", "A column that is not an input, and is copied to predictions."),
    Flag("weight_column", "The column with each row's weight."),
)
READING = (
    Flag("column_names", "The names for a file with no header: a,b,c.", _names),
    Flag("label_map", "Labels to replace as they are read: old=new,old=new."),
    Flag("label_separator", "What stands between several labels in one cell."),
    Flag("delimiter", "One character, or 'tab'."),
    Flag("encoding", "Such as utf-8 or cp1252."),
    Flag("decimal", "The decimal mark: '.' or ','."),
    Flag("quoting", "'standard', or 'none' if quotation marks are ordinary text."),
    Flag("date_order", "'dmy' or 'mdy', for dates such as 01/02/2024."),
    Flag("skip_rows", "The number of lines above the table.", int),
)
RUN = (
    Flag(
        "eval_data",
        "FILE or NAME=FILE; may be repeated. The first replaces the validation split.",
        repeatable=True,
    ),
    Flag("schema", "A file from `estkit inspect`, to use in place of inference."),
    Flag("model", "auto, dnn or rnn."),
    Flag("epochs", "The most passes over the data.", int),
    MAX_STEPS,
    Flag("patience", "Evaluations without a new best before stopping; 0 never stops.", int),
    Flag("batch_size", "Rows in a batch, for each replica.", int),
    SEED,
    Flag("save_checkpoints_steps", "Steps between checkpoints, each of which is scored.", int),
    Flag("strategy", "mirrored or multi_worker."),
)
PARAMS = (
    Flag("optimizer", "Adagrad, Adam, AdamW, Ftrl, LazyAdam, Momentum, Muon, RMSProp or SGD."),
    Flag("learning_rate", "The optimizer's rate.", float),
    Flag("weight_decay", "For AdamW and Muon.", float),
    Flag("clip_norm", "The limit on the gradients' global norm, or 'none'.", _number_or_none),
    Flag("clip_each_norm", "A limit on each gradient's own norm.", float),
    Flag("clip_value", "A limit on the size of each number in a gradient.", float),
    Flag("nonfinite", "What an infinite or NaN gradient does: 'stop' or 'skip'."),
    Flag("gradient_multipliers", "variable=factor,variable=factor.", _factors),
    Flag("accumulate_steps", "Batches for each update.", int),
    Flag("average_decay", "The decay of the weights' moving average, or 'none'.", _number_or_none),
    Flag("dropout", "The share of each layer's outputs to drop in training.", float),
    Flag("hidden_units", "The sizes of the dense layers: 256,128.", _sizes),
    Flag("activation_fn", "The dense layers' activation, such as relu or tanh."),
    Flag("batch_norm", "DNN: normalise each layer's outputs.", bool),
    Flag("units", "RNN: the sizes of the recurrent layers: 64,64.", _sizes),
    Flag("num_units", "RNN: another name for --units.", _sizes),
    Flag("cell_type", "RNN: lstm, gru or basic_rnn."),
    Flag("bidirectional", "RNN: read in both directions.", bool),
    Flag("pooling", "RNN: last, mean or max."),
    Flag("input_dropout", "RNN: the share of each step's inputs to drop in training.", float),
)


def parse(command: str, accepted: Sequence[Flag], argv: Sequence[str]) -> dict[str, Any]:
    """The values of the flags that `argv` sets, directly or through --flagfile."""
    registry = flags.FlagValues()
    for flag in accepted:
        define = flags.DEFINE_multi_string if flag.repeatable else flags.DEFINE_string
        define = flags.DEFINE_boolean if flag.parse is bool else define
        define(flag.name, None, flag.help, flag_values=registry)
    try:
        leftovers = registry([command, *argv])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", (f"--{flag.name}" for flag in accepted))
        raise UsageError(f"`estkit {command}` has no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise UsageError(str(error)) from None
    if leftovers:
        raise UsageError(
            f"{leftovers[0]!r} belongs to no flag. Put a glob, or a value with spaces, in quotes."
        )
    given = (flag for flag in accepted if registry[flag.name].present)
    return {flag.name: _value(flag, registry[flag.name].value) for flag in given}


def describe(group: Iterable[Flag]) -> str:
    lines = (
        textwrap.fill(
            flag.help,
            width=100,
            initial_indent=f"  --{'[no]' * (flag.parse is bool)}{flag.name}".ljust(28),
            subsequent_indent=" " * 28,
        )
        for flag in group
    )
    return "\n".join(lines)


def _value(flag: Flag, text: Any) -> Any:
    if flag.repeatable:
        return text
    try:
        return flag.parse(text)
    except (ValueError, csv.Error):
        expected = _EXPECTED.get(flag.parse, "names with commas between them")
        raise UsageError(f"--{flag.name} takes {expected}, not {text!r}.") from None
