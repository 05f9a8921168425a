"""The predictions of several labels, each under its own name: `a/prediction`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from estkit.formats.files import Json
from estkit.targets.base import Target

Value = TypeVar("Value")


class Decoder(Protocol):
    """A `Target`, or a task."""

    @property
    def takes_threshold(self) -> bool: ...

    def decided(self, outputs: Json) -> Json: ...

    def readable(self, outputs: Json) -> Json: ...


def outputs_of(label: str, outputs: Mapping[str, Value]) -> dict[str, Value]:
    """One label's, under their own keys. A label's name may hold slashes too."""
    split = ((*key.rpartition("/"), value) for key, value in outputs.items())
    return {key: value for name, _, key, value in split if name == label}


def joined(by_label: Mapping[str, Mapping[str, Value]]) -> dict[str, Value]:
    """The inverse of `outputs_of`."""
    return {f"{name}/{k}": value for name, own in by_label.items() for k, value in own.items()}


class Several:
    """Decodes each label's outputs as if it were alone."""

    def __init__(self, decoders: Mapping[str, Decoder]) -> None:
        self._decoders = decoders

    @property
    def takes_threshold(self) -> bool:
        return any(each.takes_threshold for each in self._decoders.values())

    def decided(self, outputs: Json) -> Json:
        return self._each(outputs, lambda by, own: by.decided(own) if by.takes_threshold else own)

    def readable(self, outputs: Json) -> Json:
        return self._each(outputs, lambda by, own: by.readable(own))

    def _each(self, outputs: Json, decode: Callable[[Decoder, Json], Json]) -> Json:
        pairs = self._decoders.items()
        return joined({name: decode(each, outputs_of(name, outputs)) for name, each in pairs})


def columns(targets: Sequence[Target], rows: Sequence[Json]) -> dict[str, pa.Array]:
    """As `Target.columns`, for one label or for several."""
    if len(targets) == 1:
        return targets[0].columns(rows)
    named = {target.label.name: target for target in targets}
    return joined({n: t.columns([outputs_of(n, row) for row in rows]) for n, t in named.items()})
