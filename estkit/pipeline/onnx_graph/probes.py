"""Rows on which to compare two exports, made from what a run's encoders know."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from estkit.data.values.numbers import LARGEST
from estkit.files import Json
from estkit.pipeline.encoding import Encoding, dates
from estkit.pipeline.encoding.base import Encoder
from estkit.pipeline.encoding.categories import Categories
from estkit.pipeline.encoding.numbers import Numbers
from estkit.pipeline.encoding.series import Series
from estkit.pipeline.encoding.text import RawText
from estkit.pipeline.encoding.words import Words

Random = np.random.Generator
Draw = Callable[[], object]

_ROWS = 48
_MISSING_SHARE = _UNUSUAL_SHARE = 0.15
_MOST_STEPS = 12
# More than a transformer reads at once.
_LONG_ROW_WORDS = 600
_PLAIN_WORDS = ("the", "Running", "far", "away", "to", "London", "in", "1999", ",", "!")
_ODD_WORDS = (
    "qzxjv",
    "McDonald's",
    "\u0130ZM\u0130R",
    "cafe\u0301",
    "co\xadop",
    "中文",
    "3.5%",
    "",
)


def probe_rows(encoding: Encoding) -> list[Json]:
    """With values that are usual, extreme, unseen or missing, and sequences of uneven lengths."""
    random = np.random.default_rng(0)
    draws = {name: draw for each in encoding.encoders for name, draw in _draws(each, random)}
    rows: list[Json] = [
        {name: None if random.random() < _MISSING_SHARE else draw() for name, draw in draws.items()}
        for _ in range(_ROWS)
    ]
    for encoder in encoding.encoders:
        if isinstance(encoder, RawText):
            rows[0][encoder.name] = _words(encoder, random, _LONG_ROW_WORDS)
    return [*rows, dict.fromkeys(draws)]


def _draws(encoder: Encoder, random: Random) -> Iterator[tuple[str, Draw]]:
    def one_of(usual: Sequence[object], unusual: Sequence[object]) -> Draw:
        return lambda: _pick(random, usual, unusual)

    match encoder:
        case Numbers():
            for index, name in enumerate(encoder.names):
                yield name, one_of(*_numbers(encoder, index))
            for number, name in enumerate(encoder.date_names):
                days = _numbers(encoder, len(encoder.names) + number * len(dates.PARTS))
                yield name, one_of(*([_date(day, random) for day in each] for each in days))
        case Categories():
            for name, values in encoder.vocabularies.items():
                # The commonest come first, and only they may have an embedding.
                spread = np.geomspace(1, len(values), _ROWS).astype(int) - 1
                yield name, one_of([values[index] for index in spread], ["never seen before"])
        case Series():
            yield encoder.name, lambda: _series(encoder, random)
        case Words() | RawText():
            yield (
                encoder.name,
                lambda: _words(encoder, random, int(random.integers(1, _MOST_STEPS))),
            )


def _pick(random: Random, usual: Sequence[Any], unusual: Sequence[Any]) -> Any:
    values = unusual if random.random() < _UNUSUAL_SHARE else usual
    return values[int(random.integers(len(values)))]


def _numbers(encoder: Numbers, index: int) -> tuple[list[float], list[float]]:
    """Values on and between the bins' edges, and values beyond them."""
    edges, scale = np.array(encoder.edges[index]), encoder.scales[index]
    inside = np.concatenate([edges, (edges[1:] + edges[:-1]) / 2])
    beyond = np.clip([edges[0] - 10 * scale, edges[-1] + 10 * scale], -LARGEST, LARGEST)
    return inside.tolist(), beyond.tolist()


def _date(days: float, random: Random) -> str:
    day, first, last = np.array(["1970", "0001", "9999"], "datetime64[s]")
    zone = _pick(random, [""], ["Z", "+09:00", "-03:30"])
    return f"{np.clip(day + round(days * 86_400), first, last)}{zone}"


def _series(encoder: Series, random: Random) -> list[object]:
    shape = random.integers(encoder.fixed_length or _MOST_STEPS) + 1, len(encoder.means)
    steps = np.clip(random.normal(encoder.means, encoder.scales, shape), -LARGEST, LARGEST)
    steps[random.random(shape) < _MISSING_SHARE] = np.nan
    return (steps if shape[1] > 1 else steps[:, 0]).tolist()


def _words(encoder: Words | RawText, random: Random, count: int) -> str | list[str]:
    known = encoder.words if isinstance(encoder, Words) else ()
    words = [_pick(random, known or _PLAIN_WORDS, _ODD_WORDS) for _ in range(count)]
    return " ".join(words) if encoder.is_text else words
