"""Turns a request's JSON into a `Call`: its rows, and how to feed and answer them."""

from __future__ import annotations

import itertools
import math
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from estkit.errors import UsageError, listing
from estkit.export.rows import Row
from estkit.formats.files import Json
from estkit.serve import answers
from estkit.serve.codec import HttpError
from estkit.serve.endpoint import Arrays, Endpoint
from estkit.serve.settings import Settings

Feed = Callable[[Sequence[Row]], Arrays]

# For each of the two methods on Examples: the outputs that its signature may have, and its answer.
_ON_EXAMPLES: dict[str, tuple[set[str], answers.Answer]] = {
    "classify": ({"classes", "scores"}, answers.classifications),
    "regress": ({"outputs"}, answers.regressions),
}

Extent = tuple[int, ...]


class Call(NamedTuple):
    """One request, ready to run. With no `feed`, Predictor takes the rows.

    Attributes:
        width: The number of values in each row, once they are padded.
        group: Only calls of equal groups may share a batch.
    """

    endpoint: Endpoint
    rows: Sequence[Row]
    feed: Feed | None
    answer: answers.Answer
    width: int
    group: Hashable


class Reader:
    """Reads the requests to one signature. Their values are checked later, a batch at a time."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._only_input = next(iter(endpoint.inputs)) if len(endpoint.inputs) == 1 else None

    def read(self, method: str, request: Json) -> Call:
        """`method` is predict, classify or regress."""
        if method != "predict":
            return self._examples(method, request)
        if ("instances" in request) == ("inputs" in request):
            raise UsageError(
                'The request must have either "instances" (rows) or "inputs" (columns). '
                f"Its keys are [{listing(request)}]."
            )
        if "inputs" in request:
            return self._columns(self._named(request["inputs"], '"inputs"'))
        instances = enumerate(self._list(request, "instances"))
        rows = [self._named(each, f"instances[{index}]") for index, each in instances]
        return self._predict(rows, answers.predictions)

    def _columns(self, columns: Row) -> Call:
        endpoint = self._endpoint
        lengths = {key: len(each) if type(each) is list else None for key, each in columns.items()}
        count, *others = set(lengths.values()) or {None}
        if count and not others:
            self._check_count(count)
            cells = zip(*columns.values(), strict=True)
            rows = [dict(zip(columns, row, strict=True)) for row in cells]
            return self._predict(rows, answers.tensors)
        if endpoint.is_trained or endpoint.features is not None:
            raise UsageError(
                'Each of "inputs" must be a list with a value for every row, and at least one. '
                f"Their lengths are {lengths}."
            )
        return self._call([columns], endpoint.whole, answers.tensors, may_merge=False)

    def _predict(self, rows: Sequence[Row], answer: answers.Answer) -> Call:
        endpoint, key = self._endpoint, self._only_input
        takes_examples = endpoint.features is not None and key not in endpoint.features
        if takes_examples and all(key in row for row in rows):
            return self._call(rows, endpoint.serialized, answer, may_merge=False)
        rows = endpoint.by_column(rows)
        if endpoint.predictor.is_table_of_series(rows):
            if answer is not answers.predictions:
                raise UsageError('Send rows of one time each as "instances", not as "inputs".')
            return self._call(rows, None, answer, may_merge=False)
        is_raw = not endpoint.is_trained and endpoint.features is None
        if is_raw and answer is answers.predictions and _are_uneven(rows, endpoint.inputs):
            return self._call(rows, None, answer, may_merge=False)
        # Row form drops the padding. Column form would show how long the batch's other rows are.
        may_merge = answer is answers.predictions or endpoint.has_fixed_outputs
        return self._call(rows, endpoint.predictor.arrays, answer, may_merge)

    def _examples(self, method: str, request: Json) -> Call:
        endpoint, (outputs, answer) = self._endpoint, _ON_EXAMPLES[method]
        takes_examples = self._only_input == "inputs" and endpoint.inputs["inputs"].dtype == object
        if not (takes_examples and endpoint.outputs.keys() <= outputs):
            raise UsageError(
                f":{method} needs a signature from serialised Examples to "
                f"{listing(sorted(outputs))}, and {endpoint.name!r} is not one. "
                'Name one in "signature_name", or use :predict.'
            )
        examples = self._list(request, "examples")
        context = _object(request.get("context", {}), '"context"')
        self._check_values(len(examples) * _width(_extents([context]), {}))
        rows = []
        for index, example in enumerate(examples):
            if both := context.keys() & _object(example, f"examples[{index}]").keys():
                raise UsageError(
                    f'examples[{index}] and "context" both have {listing(sorted(both))}. '
                    "Give each feature in one place."
                )
            rows.append({**context, **example})
        if endpoint.features is None:
            return self._call(rows, _guessed_examples, answer, may_merge=False)
        predictor = endpoint.predictor
        return self._call(predictor.flat(rows), predictor.arrays, answer, may_merge=True)

    def _call(
        self, rows: Sequence[Row], feed: Feed | None, answer: answers.Answer, may_merge: bool
    ) -> Call:
        endpoint = self._endpoint
        extents = _extents(rows, endpoint.list_columns)
        width = _width(extents, {} if feed == endpoint.whole else endpoint.least)
        self._check_values(len(rows) * width)
        group: Hashable = object()
        if may_merge and endpoint.is_trained:
            group = endpoint
        elif may_merge and endpoint.has_batch_axis and self._settings.independent_rows:
            # The model may not mask padding, so no request is padded more than it would be alone.
            group = endpoint, frozenset(extents.items())
        return Call(endpoint, rows, feed, answer, width, group)

    def _list(self, request: Json, key: str) -> list[Any]:
        found = request.get(key)
        if type(found) is not list or not found:
            has = reprlib.repr(found) if key in request else "absent"
            raise UsageError(f'"{key}" is {has}. It must be a list of one or more rows.')
        self._check_count(len(found))
        return found

    def _named(self, value: object, place: str) -> Row:
        """The protocol lets a client leave out the name of an only input."""
        if type(value) is dict:
            return value
        if self._only_input is None:
            raise UsageError(
                f"{place} is {reprlib.repr(value)}, and the model has several inputs. "
                f"Send an object with the keys {listing(self._endpoint.inputs, 30)}."
            )
        return {self._only_input: value}

    def _check_count(self, count: int) -> None:
        if count > (most := self._settings.max_rows):
            raise HttpError(
                413, f"The request has {count:,} rows, over {most:,} (--max_rows). Split it."
            )

    def _check_values(self, count: int) -> None:
        if count > (most := self._settings.max_values):
            raise HttpError(
                413,
                f"Padded to its longest row, the request has {count:,} values, over {most:,} "
                "(--max_values). Split it.",
            )


def _object(value: object, place: str) -> Row:
    if type(value) is not dict:
        raise UsageError(f"{place} is {reprlib.repr(value)}. It must be an object of features.")
    return value


def _guessed_examples(rows: Sequence[Row]) -> Arrays:
    from estkit.export.examples import guessed  # It starts TensorFlow.

    return {"inputs": guessed(rows)}


def _extents(rows: Iterable[Row], lists: Collection[str] = ()) -> dict[str, Extent]:
    """For each key that has a value, the shape that all of its values fit in, with no array made.

    A string under a key of `lists` is read as a list, which is no longer than the string.

    >>> _extents([{"a": 1, "b": [[1], [2]]}, {"b": [[3, 4, 5]], "c": None}])
    {'a': (), 'b': (2, 3)}
    """
    found: dict[str, Extent] = {}
    for row in rows:
        for key, value in row.items():
            if type(value) is list:
                found[key] = _widest([_extent(value), found.get(key, ())])
            elif key in lists and isinstance(value, str | bytes):
                found[key] = _widest([(len(value),), found.get(key, ())])
            elif value is not None and value == value:  # NaN is missing too.
                found.setdefault(key, ())
    return found


def _are_uneven(rows: Iterable[Row], keys: Collection[str]) -> bool:
    """Whether the rows' values under these keys could not be stacked without padding."""
    lists = ((row.get(key) for key in keys) for row in rows)
    return len({tuple(_extent(v) if type(v) is list else () for v in row) for row in lists}) > 1


def _width(found: Mapping[str, Extent], least: Mapping[str, Extent]) -> int:
    """The values in one padded row. `least` has the sizes that even a missing value takes.

    >>> _width({"a": (), "b": (5,)}, {"b": (1, 2), "c": (3,)})
    14
    """
    widened = {key: _widest([found.get(key, ()), extent]) for key, extent in least.items()}
    return sum(map(math.prod, {**found, **widened}.values()))


def _extent(values: list[object]) -> Extent:
    return len(values), *_widest(_extent(each) for each in values if type(each) is list)


def _widest(shapes: Iterable[Extent]) -> Extent:
    return tuple(map(max, itertools.zip_longest(*shapes, fillvalue=1)))
