"""Reads an encoder in Hugging Face's layout, from a folder or by its name on the hub."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from estkit.errors import UsageError, needing_extra
from estkit.pretrained import tokenizer_files
from estkit.pretrained.description import Architecture, Description
from estkit.pretrained.hub_files import ONLY_BERT, damaged, read_json

with needing_extra("text"):
    import huggingface_hub
    import huggingface_hub.constants
    import safetensors

_WEIGHTS = "model.safetensors"


def read(source: str) -> tuple[Description, dict[str, np.ndarray]]:
    """An encoder that cannot be used is refused before its weights are downloaded."""
    folder = _folder(source, ["config.json", *tokenizer_files.NAMES])
    architecture = _architecture(source, folder)
    description = Description(source, architecture, tokenizer_files.vocabulary(source, folder))
    pieces, rows = len(description.vocabulary.pieces), architecture.vocab_size
    if pieces > rows:
        raise UsageError(
            f"The tokeniser of {source} has {pieces:,} pieces, and its encoder only {rows:,}. "
            "Use the files of one model."
        )
    return description, _weights(source, _folder(source, [_WEIGHTS]), architecture)


def _folder(source: str, names: list[str]) -> Path:
    if os.path.isdir(path := os.path.expanduser(source)):
        return Path(path)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source) or os.path.exists(path):
        raise UsageError(
            f"--pretrained {source} is neither a folder nor a Hugging Face name, such as "
            "google-bert/bert-base-cased."
        )
    try:
        with _without_telemetry():
            return Path(huggingface_hub.snapshot_download(source, allow_patterns=names))
    except Exception as error:  # Those of the HTTP client differ between its releases.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(
            f"--pretrained {source} is not a folder, and cannot be downloaded from Hugging Face "
            f"({cause}). Check the name and the network, and set HF_TOKEN for a private model. "
            "With no network, copy the model's folder here and give its path."
        ) from None


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    """The hub's client describes its host in each request, and has hf-xet report on transfers."""
    constants = huggingface_hub.constants  # It has read the environment already.
    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = before or not os.environ.get("HF_HUB_DISABLE_TELEMETRY")
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def _architecture(source: str, folder: Path) -> Architecture:
    path = folder / "config.json"
    if not path.exists():
        raise UsageError(f"{source} has no config.json. Give the folder of a Hugging Face model.")
    config = read_json(path, dict)
    # The first BERTs do not name their type.
    if (kind := config.get("model_type", "bert")) != "bert":
        raise UsageError(f"{source} has the architecture {kind!r}. {ONLY_BERT}")
    return read_json(path, Architecture)


def _weights(source: str, folder: Path, architecture: Architecture) -> dict[str, np.ndarray]:
    path, shapes = folder / _WEIGHTS, architecture.shapes()
    if not path.exists():
        raise UsageError(
            f"{source} has no {_WEIGHTS}. PyTorch's own files are pickles, and are not read: "
            "load the model with `transformers`, and save it to a folder with save_pretrained."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stored = {_usual_name(name): name for name in file.keys()}  # noqa: SIM118
            found = {name: file.get_tensor(stored[name]) for name in shapes if name in stored}
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, error) from None
    for name, shape in shapes.items():
        if name not in found or list(found[name].shape) != shape:
            raise UsageError(
                f"{path} has no {name} of shape {shape}, which its config.json calls for. "
                "Use the files of one model."
            )
        found[name] = found[name].astype(np.float32, copy=False)
        if not np.isfinite(found[name]).all():
            raise damaged(path, f"{name} is not finite")
    return found


def _usual_name(name: str) -> str:
    """A weight's name without any "bert." prefix, and with PyTorch's names for a norm."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
