"""What a run was asked to do, and the check that a resumed run asks for the same."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, final

from estkit import data
from estkit.data import ReadOptions
from estkit.errors import UsageError, suggestion
from estkit.files import PathLike

MODELS = ("auto", "dnn", "rnn")

_LEAST = {"epochs": 1, "max_steps": 1, "batch_size": 1, "save_checkpoints_steps": 1}
_MAX_SEED = 2**31 - 1
# They change how long a run lasts or where it runs, not what it has learned so far.
_MAY_CHANGE = ("epochs", "max_steps", "patience", "save_checkpoints_steps", "strategy")
_CONTENTS = ("train_data", "eval_data", "schema")


@final
@dataclasses.dataclass(frozen=True)
class Settings:
    """The optional arguments of `train`. What is left out is chosen from the data.

    Attributes:
        eval_data: A file, or several by name. The first takes the place of the validation split.
        model: "auto", "dnn" or "rnn".
        task: "auto", "binary", "multiclass", "multilabel", "regression" or "tagging".
        ignore: Columns that are not inputs.
        id_column: A column that is not an input, and is copied to predictions.
        weight_column: Each row's weight in the loss and the metrics.
        schema: A schema file, to use in place of inference.
        epochs: The most passes over the data.
        max_steps: The most updates.
        patience: Evaluations without a new best after which training stops; 0 never stops.
        batch_size: Rows in a batch, for each replica.
        seed: Decides the split, the order of the rows, the first weights and dropout.
        save_checkpoints_steps: Steps between checkpoints, each of which is evaluated.
        strategy: "mirrored" or "multi_worker".
        read_options: How to read the files.
        params: `params` for the model_fn, as plain JSON values.
    """

    eval_data: PathLike | Mapping[str, PathLike] | None = None
    model: str | None = None
    task: str | None = None
    ignore: Sequence[str] | None = None
    id_column: str | None = None
    weight_column: str | None = None
    schema: PathLike | None = None
    epochs: int | None = None
    max_steps: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    seed: int | None = None
    save_checkpoints_steps: int | None = None
    strategy: str | None = None
    read_options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, least in {**_LEAST, "patience": 0, "seed": 0}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        if (self.seed or 0) > _MAX_SEED:
            raise UsageError(f"seed must be at most {_MAX_SEED}, not {self.seed}.")
        if self.model not in (None, *MODELS):
            raise UsageError(f"There is no model {self.model!r}. {suggestion(self.model, MODELS)}")
        if isinstance(self.ignore, str):
            raise UsageError(f"ignore must be a list of names, such as [{self.ignore!r}].")
        for key, value in self.params.items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise UsageError(
                    f"{key} is {value!r}. A run's params are stored with it, so each must be a "
                    "finite number, a name, or a list or dict of those."
                ) from None

    @property
    def eval_sets(self) -> dict[str, PathLike]:
        if self.eval_data is None or isinstance(self.eval_data, Mapping):
            return dict(self.eval_data or {})
        return {"validation": self.eval_data}


def request(train_data: PathLike, label: str | None, settings: Settings) -> dict[str, Any]:
    """What was given, as JSON values by flag name. Files are known by content, so they may move."""
    given = {**vars(settings), **vars(settings.read_options), "label": label}
    del given["read_options"]
    given["train_data"] = _digest(train_data)
    given["schema"] = settings.schema and _digest(settings.schema)
    given["eval_data"] = [[name, _digest(path)] for name, path in settings.eval_sets.items()][:1]
    given["ignore"] = sorted(settings.ignore or ())
    given = {key: value for key, value in given.items() if value not in (None, [], {})}
    for name in ("model", "task"):
        if given.get(name) == "auto":
            del given[name]
    return json.loads(json.dumps(given))


def resumed(stored: Mapping[str, Any], given: Mapping[str, Any], where: PathLike) -> dict[str, Any]:
    """The settings of a resumed run: the stored ones, with those changes that are harmless."""
    before = {**stored, **stored["params"]}
    now = {"eval_data": None, **given, **given.get("params", {})}
    conflicts = [
        f"  --{name}: " + _difference(name, before.get(name), value)
        for name, value in now.items()
        if name not in (*_MAY_CHANGE, "params") and before.get(name) != value
    ]
    if conflicts:
        lines = [f"{where} holds a run with other settings:", *conflicts]
        raise UsageError("\n".join([*lines, "Repeat its settings, or use a new --model_dir."]))
    changes = {name: given[name] for name in _MAY_CHANGE if name in given}
    if changes.keys() & {"epochs", "max_steps"}:
        changes = {"epochs": None, "max_steps": None, **changes}
    return {**stored, **changes}


def read_options(stored: Mapping[str, Any]) -> ReadOptions:
    names = (field.name for field in dataclasses.fields(ReadOptions))
    return ReadOptions(**{name: stored[name] for name in names if name in stored})


def _difference(name: str, before: object, now: object) -> str:
    if before is not None and now is not None and name in _CONTENTS:
        return "not the data that it was started with"
    old, new = (
        "not set" if value is None else "given" if name in _CONTENTS else repr(value)
        for value in (before, now)
    )
    return f"was {old}, is now {new}"


def _digest(pattern: PathLike) -> str:
    digest = hashlib.sha256()
    for path in data.expand(pattern):
        try:
            with open(path, "rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return digest.hexdigest()
