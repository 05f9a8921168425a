"""An export in memory, whichever runtime runs it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from estkit.export.examples import ExampleWriter

PREDICT_METHOD = "tensorflow/serving/predict"

Runner = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]


class TensorInfo(NamedTuple):
    """An input or an output.

    Attributes:
        name: Its name in the graph; empty for a sparse or ragged tensor.
        dtype: `object` for strings; None for a type that NumPy lacks.
        shape: With the batch axis, and None for a size that varies; None if any rank will do.
    """

    name: str
    dtype: np.dtype | None
    shape: tuple[int | None, ...] | None


class Signature(NamedTuple):
    """One way to call an export. `method` is TensorFlow Serving's name for its kind."""

    method: str
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]


class LoadedExport(abc.ABC):
    """Threads may share one."""

    export_dir: Path
    signatures: Mapping[str, Signature]

    @abc.abstractmethod
    def runner(self, signature: str, outputs: Sequence[str]) -> Runner:
        """A function from all of the signature's inputs, in exactly their types, to `outputs`.

        Strings are `str` or `bytes`, in and out. It raises `UsageError` if the model refuses them.
        """

    def example_writer(self, signature: str) -> ExampleWriter | None:
        """What turns rows into the signature's only input, if that is serialised Examples."""
        return None

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the weights. No runner may be called afterwards."""
