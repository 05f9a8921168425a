"""What each command does. Results go to standard output, everything else to standard error."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, final

import estkit
from estkit import datasets, files
from estkit.cli import flags
from estkit.cli.flags import Flag
from estkit.errors import UsageError

if TYPE_CHECKING:
    from estkit.data import ReadOptions
    from estkit.pipeline import Result

Values = dict[str, Any]


@final
@dataclasses.dataclass(frozen=True)
class Command:
    summary: str
    run: Callable[[Values], None]
    required: tuple[Flag, ...]
    optional: dict[str, tuple[Flag, ...]]  # by the heading that they have in the help
    needs_tensorflow: bool = True

    @property
    def flags(self) -> list[Flag]:
        return [*self.required, *(flag for group in self.optional.values() for flag in group)]


def _demo(values: Values) -> None:
    model_dir = values.pop("model_dir", None) or tempfile.mkdtemp(prefix="estkit-demo-")
    folder = datasets.JAPANESE_VOWELS
    _say("Japanese Vowels (Kudo, Toyama and Shimbo, 1999): which of nine men is speaking?")
    result = estkit.pipeline.train(folder / "train.jsonl.gz", "speaker", model_dir, **values)
    if result and result.export_dir:
        # Scored only now, so that the test file has no say in which checkpoint is the best.
        test = estkit.pipeline.evaluate(model_dir, folder / "test.jsonl.gz")
        by_set = {**result.eval_metrics, "test": test}
        result = dataclasses.replace(result, eval_metrics=by_set)
        _report(result, scored_on="test", metrics=test, raw_metrics=None)
    elif result:
        _report(result)


def _train(values: Values) -> None:
    options, params = _read_options(values), _take(values, flags.PARAMS)
    eval_data = _named_sets(values.pop("eval_data", []))
    label = values.pop("label", None)
    result = estkit.pipeline.train(
        label=label, eval_data=eval_data, read_options=options, params=params, **values
    )
    if result:
        _report(result)


def _evaluate(values: Values) -> None:
    options = _read_options(values)
    print(_json(estkit.pipeline.evaluate(read_options=options, **values)))


def _predict(values: Values) -> None:
    options, output = _read_options(values), values.pop("output", None)
    if output and any(_same_file(output, path) for path in estkit.data.expand(values["data"])):
        raise UsageError(f"--output {output} would overwrite --data. Choose another name.")
    with _opened(output) as file:
        for row in estkit.pipeline.predict(read_options=options, **values):
            print(_json(row), file=file)


def _export(values: Values) -> None:
    print(estkit.pipeline.export(**values))


def _inspect(values: Values) -> None:
    options = _read_options(values)
    if values.get("task") == "auto":
        del values["task"]
    schema = estkit.data.infer_schema(values.pop("data"), options, **values)
    _say(schema.describe())
    print(_json(schema.to_dict(), indent=2))


_READING = {"Reading (detected when not given)": flags.READING}
COMMANDS = {
    "demo": Command(
        "Train, evaluate and export an RNN on the packaged Japanese Vowels data.",
        _demo,
        (),
        {"Optional": (flags.MODEL_DIR, flags.SEED, flags.MAX_STEPS)},
    ),
    "train": Command(
        "Train on a file and export the best model. Run it again to resume.",
        _train,
        (Flag("train_data", flags.DATA.help), flags.MODEL_DIR),
        {
            "Columns (--label is required without --schema)": (flags.LABEL, *flags.SCHEMA),
            "The run": flags.RUN,
            "The model (chosen from the data when not given)": flags.PARAMS,
            **_READING,
        },
    ),
    "evaluate": Command(
        "Score the exported model on a labelled file, as one JSON object.",
        _evaluate,
        (flags.MODEL_DIR, flags.DATA),
        {"Optional": (flags.RAW_WEIGHTS,), **_READING},
    ),
    "predict": Command(
        "Write a JSON line with the prediction for each row of a file.",
        _predict,
        (flags.MODEL_DIR, flags.DATA),
        {"Optional": (Flag("output", "A file to write in place of standard output."),), **_READING},
    ),
    "export": Command(
        "Write the best checkpoint as a SavedModel, and print its path.",
        _export,
        (flags.MODEL_DIR, Flag("export_dir", "The folder that gets a new numbered export.")),
        {"Optional": (flags.RAW_WEIGHTS,)},
    ),
    "inspect": Command(
        "Print the schema inferred from a file, as JSON that --schema accepts.",
        _inspect,
        (flags.DATA,),
        {"Columns": (flags.LABEL, *flags.SCHEMA), **_READING},
        needs_tensorflow=False,
    ),
}


def _take(values: Values, group: Iterable[Flag]) -> Values:
    return {flag.name: values.pop(flag.name) for flag in group if flag.name in values}


def _read_options(values: Values) -> ReadOptions:
    given = _take(values, flags.READING)
    given["label_map"] = estkit.data.parse_label_map(given.get("label_map", ""))
    return estkit.data.ReadOptions(**given)


def _named_sets(arguments: list[str]) -> dict[str, str]:
    sets: dict[str, str] = {}
    for argument in arguments:
        # A path may hold "=" too, as in day=1/part.csv; one that exists is taken as a path.
        named = re.fullmatch(r"([\w-]+)=(.+)", argument)
        if named and not os.path.exists(argument):
            name, path = named.groups()
        else:
            name, path = f"eval_{len(sets) + 1}" if sets else "validation", argument
        if name in sets:
            raise UsageError(f"--eval_data has two sets named {name!r}. Use NAME=FILE.")
        sets[name] = path
    return sets


def _report(result: Result, **replaced: Any) -> None:
    _say(f"\n{result.summary()}")
    line = {**vars(result), "classes": None, "confusion": None, **replaced}
    print(_json({k: v for k, v in line.items() if v is not None or k == "export_dir"}))
    if result.signal is not None:
        sys.exit(128 + result.signal)  # so that no script takes the run for finished


def _same_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.samefile(first, second)


@contextlib.contextmanager
def _opened(output: str | None) -> Iterator[TextIO]:
    if output is None:
        yield sys.stdout
        return
    path = Path(output).resolve()
    try:
        # A device or a pipe cannot be replaced by a finished file.
        in_place = os.path.exists(output) and not path.is_file()
        with open(output, "w", encoding="utf-8") if in_place else files.atomic_writer(path) as file:
            yield file
    except OSError as error:
        raise UsageError(f"Cannot write --output {output}: {error.strerror}.") from None


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: a number that is not finite becomes null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    try:
        return json.dumps(value, indent=indent, allow_nan=False, default=str)
    except ValueError:
        return json.dumps(finite(value), indent=indent, default=str)
