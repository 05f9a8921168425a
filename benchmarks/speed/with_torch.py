"""PyTorch on the CPU, with its fused Adam and, for an LSTM, its oneDNN kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.speed.jobs import CLIP_NORM, Clock, Job, load_batches


def recurrent(job: Job, clock: Clock, cell: str, width: int, units: int) -> None:
    layer = {"lstm": nn.LSTM, "gru": nn.GRU}[cell](width, units, batch_first=True)
    output = nn.Linear(units, 1)
    _train([layer, output], lambda batch: output(layer(batch["x"])[0][:, -1]), job, clock)


def text(
    job: Job, clock: Clock, tables: Any, units: int, classes: int, tags: bool, dropouts: Any
) -> None:
    bags = {key: nn.EmbeddingBag(*shape, mode="sum") for key, shape in tables.items()}
    width = sum(width for _, width in tables.values())
    # Packing the rows would keep padding out of the backward direction, but turn oneDNN off.
    layer = nn.LSTM(width, units, batch_first=True, bidirectional=True)
    output = nn.Linear(2 * units, classes if classes > 2 else 1)

    def embed(key: str, ids: torch.Tensor) -> torch.Tensor:
        real = (ids >= 0).flatten(0, 1).float()
        weights = real * real.sum(1, keepdim=True).clamp(min=1).rsqrt()
        rows = bags[key](ids.flatten(0, 1).clamp(min=0), per_sample_weights=weights)
        return rows.unflatten(0, ids.shape[:2])

    def logits(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        net = torch.cat([embed(key, batch[key]) for key in bags], -1)
        net = layer(functional.dropout(net, dropouts[0]))[0]
        return output(functional.dropout(net if tags else net.amax(1), dropouts[1]))

    _train([*bags.values(), layer, output], logits, job, clock)


def encoder(job: Job, clock: Clock, name: str, classes: int, whole: bool = False) -> None:
    import transformers

    # Unless it is trained whole, it has no dropout and frozen embeddings, as in estkit.
    bert = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).train(whole)
    bert.embeddings.requires_grad_(whole)
    output = nn.Linear(bert.config.hidden_size, classes)

    def logits(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        real = batch["ids"] > 0
        vectors = bert(batch["ids"], real).last_hidden_state * real[..., None]
        return output(vectors.sum(1) / real.sum(1, keepdim=True))

    _train([bert, output], logits, job, clock)


def _train(modules: list[nn.Module], logits_of: Callable[..., Any], job: Job, clock: Clock) -> None:
    torch.set_flush_denormal(True)  # As TensorFlow does.
    weights = list(nn.ModuleList(modules).parameters())
    optimizer = torch.optim.Adam(weights, fused=True)
    batches = [{k: torch.from_numpy(v) for k, v in b.items()} for b in load_batches(job.batches)]
    for batch in itertools.cycle(batches):
        logits, labels = logits_of(batch).flatten(0, -2), batch["label"].flatten()
        if logits.shape[1] == 1:
            loss = functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
        else:
            loss = functional.cross_entropy(logits, labels.long(), ignore_index=-1)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, CLIP_NORM)
        optimizer.step()
        clock.tick()
