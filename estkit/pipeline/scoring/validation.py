"""`validation.arrow`: the validation rows' numbers, labels and predictions, but no inputs."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa

from estkit.errors import UsageError
from estkit.formats import files
from estkit.pipeline.scoring.outcomes import (
    MultiLabelOutcomes,
    Outcomes,
    QuantileOutcomes,
    RegressionOutcomes,
    SingleLabelOutcomes,
)

_VERSION = b"2"
_KINDS = {
    "one_class": SingleLabelOutcomes,
    "many_classes": MultiLabelOutcomes,
    "numbers": RegressionOutcomes,
    "quantiles": QuantileOutcomes,
}


@dataclasses.dataclass(frozen=True)
class ScoredRows:
    """Rows by their positions in their data, with their outcomes and inputs where known."""

    positions: np.ndarray
    outcomes: Outcomes | None
    batch: pa.RecordBatch | None = None

    def save(self, path: Path) -> None:
        """Writes a line for each row or, in tagging, for each step."""
        columns, metadata = {"position": self.positions}, {"format_version": _VERSION}
        kind = next((name for name, each in _KINDS.items() if type(self.outcomes) is each), None)
        if kind:
            fields = dict(vars(self.outcomes))
            columns = {"position": self.positions[fields.pop("rows")]}
            if (positive := fields.pop("positive", None)) is not None:
                metadata["positive"] = str(positive).encode()
            columns |= {name: _to_arrow(values) for name, values in fields.items()}
            metadata["kind"] = kind.encode()
        batch = pa.record_batch(columns, metadata=metadata)
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with (
            files.atomic_path(path) as unfinished,
            pa.ipc.new_file(str(unfinished), batch.schema, options=options) as writer,
        ):
            writer.write_batch(batch)

    @classmethod
    def load(cls, path: Path) -> ScoredRows:
        try:
            batch = pa.ipc.open_file(path.read_bytes()).get_batch(0)
            batch.validate(full=True)
        except (OSError, ValueError) as error:
            raise UsageError(f"{path} is damaged ({error}). Delete it, or train again.") from None
        metadata = batch.schema.metadata or {}
        if (version := metadata.get(b"format_version")) not in (b"1", _VERSION):
            raise UsageError(f"{path} has a format that this estkit does not read. Upgrade estkit.")
        positions, rows = np.unique(batch["position"].to_numpy(), return_inverse=True)
        if version == b"1":  # It held the rows themselves, and no predictions.
            return cls(positions, None, pa.RecordBatch.from_struct_array(batch["row"]))
        if b"kind" not in metadata:
            return cls(positions, None)
        kind = _KINDS[metadata[b"kind"].decode()]
        fields: files.Json = {name: _to_numpy(batch[name]) for name in batch.schema.names[1:]}
        if kind is SingleLabelOutcomes:
            fields["positive"] = int(metadata[b"positive"]) if b"positive" in metadata else None
        return cls(positions, kind(rows, **fields))


def _to_arrow(values: np.ndarray) -> pa.Array:
    flat = pa.array(values.ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _to_numpy(values: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(values.type):
        return _to_numpy(values.flatten()).reshape(-1, values.type.list_size)
    return values.to_numpy(zero_copy_only=False)
