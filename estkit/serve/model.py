"""One version of the model: its export in memory, and the batches that run on it."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import final

from estkit.errors import UsageError, suggestion
from estkit.formats.files import Json
from estkit.predictor import load
from estkit.serve import answers, codec
from estkit.serve.batching import Batcher
from estkit.serve.calls import Call, Reader
from estkit.serve.endpoint import Endpoint
from estkit.serve.settings import Settings

_DEFAULT_SIGNATURE = "serving_default"


def version_of(export_dir: Path) -> int:
    """The number that names the folder, or 1."""
    return int(export_dir.name) if export_dir.name.isdecimal() else 1


@final
class ServedModel:
    def __init__(self, export_dir: Path, settings: Settings) -> None:
        self.export_dir, self.version = export_dir, version_of(export_dir)
        self._readers: dict[str, Reader] = {}
        self._unusable: dict[str, str] = {}  # the reason, by signature
        with contextlib.ExitStack() as stack:
            export = stack.enter_context(contextlib.closing(load(export_dir)))
            self.signatures = export.signatures
            for name in sorted(self.signatures):
                try:
                    self._readers[name] = Reader(Endpoint(export, name), settings)
                except UsageError as error:
                    self._unusable[name] = str(error)
            if not self._readers:
                reasons = " ".join(self._unusable.values())
                raise UsageError(f"{export_dir} has no signature that can be served. {reasons}")
            self._batcher = Batcher(_answers, settings.batch_rows, settings.max_values)
            stack.callback(self._batcher.close)
            self._held = stack.pop_all()

    def answer(self, method: str, request: Json) -> Awaitable[bytes]:
        """The response's body."""
        name = request.get("signature_name", "")
        if type(name) is not str:
            raise UsageError(f'"signature_name" is {reprlib.repr(name)}. It must be a string.')
        name = name or _DEFAULT_SIGNATURE
        if name in self._unusable:
            raise UsageError(self._unusable[name])
        if name not in self._readers:
            raise UsageError(
                f"The model has no signature {reprlib.repr(name)}. "
                f"{suggestion(name, self._readers)}"
            )
        return self._batcher.submit(self._readers[name].read(method, request))

    def close(self) -> None:
        """Answers the requests that wait, and frees the weights."""
        self._held.close()


def _answers(calls: Sequence[Call]) -> list[bytes]:
    """Runs calls of one group together. If this raises, the batcher runs them apart."""
    first = calls[0]
    endpoint, rows = first.endpoint, [row for call in calls for row in call.rows]
    if first.feed is None:
        return [codec.encode(answers.of_rows(endpoint.predictor.predict(rows)))]
    outputs = endpoint.predictor.run(first.feed(rows))
    if len(calls) == 1:
        return [codec.encode(first.answer(endpoint, outputs))]
    if any(array.shape[:1] != (len(rows),) for array in outputs.values()):
        raise UsageError("The outputs cannot be shared out by row.")
    bodies, start = [], 0
    for call in calls:
        own = slice(start, start := start + len(call.rows))
        share = {key: array[own] for key, array in outputs.items()}
        bodies.append(codec.encode(call.answer(endpoint, share)))
    return bodies
