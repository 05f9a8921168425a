"""Reads an encoder in Hugging Face's layout, from a folder or by its name on the hub."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import TypeVar, final

import msgspec
import numpy as np

from estkit.errors import UsageError, listing, needing_extra
from estkit.files import Json
from estkit.pretrained.description import Architecture, Description, Vocabulary
from estkit.pretrained.wordpiece import REQUIRED_PIECES

with needing_extra("text"):
    import huggingface_hub
    import safetensors

Record = TypeVar("Record")

_WEIGHTS = "model.safetensors"
_SMALL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"]
_ONLY_BERT = "Choose a BERT with a WordPiece tokeniser, such as google-bert/bert-base-cased."


def read(source: str) -> tuple[Description, dict[str, np.ndarray]]:
    """An encoder that cannot be used is refused before its weights are downloaded."""
    folder = _folder(source, _SMALL_FILES)
    description = Description(source, _architecture(source, folder), _vocabulary(source, folder))
    pieces, rows = len(description.vocabulary.pieces), description.architecture.vocab_size
    if pieces > rows:
        raise UsageError(
            f"The tokeniser of {source} has {pieces:,} pieces, and its encoder only {rows:,}. "
            "Use the files of one model."
        )
    return description, _weights(source, _folder(source, [_WEIGHTS]), description.architecture)


def _folder(source: str, names: list[str]) -> Path:
    if os.path.isdir(path := os.path.expanduser(source)):
        return Path(path)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source) or os.path.exists(path):
        raise UsageError(
            f"--pretrained {source} is neither a folder nor a Hugging Face name, such as "
            "google-bert/bert-base-cased."
        )
    try:
        return Path(huggingface_hub.snapshot_download(source, allow_patterns=names))
    except Exception as error:  # Those of the HTTP client differ between its releases.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(
            f"--pretrained {source} is not a folder, and cannot be downloaded from Hugging Face "
            f"({cause}). Check the name and the network, and set HF_TOKEN for a private model. "
            "With no network, copy the model's folder here and give its path."
        ) from None


def _json(path: Path, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes() if path.exists() else b"{}", type=kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"Cannot use {path}: {error}. {_ONLY_BERT}") from None
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, problem: object) -> UsageError:
    return UsageError(
        f"{path} is damaged ({problem}). Copy it again or, in the hub's cache, delete the model."
    )


def _architecture(source: str, folder: Path) -> Architecture:
    path = folder / "config.json"
    if not path.exists():
        raise UsageError(f"{source} has no config.json. Give the folder of a Hugging Face model.")
    config = _json(path, dict)
    # The first BERTs do not name their type.
    if (kind := config.get("model_type", "bert")) != "bert":
        raise UsageError(f"{source} has the architecture {kind!r}. {_ONLY_BERT}")
    return _json(path, Architecture)


@final
@dataclasses.dataclass(frozen=True)
class _TokenizerFile:
    model: Json = dataclasses.field(default_factory=dict)
    normalizer: Json | None = None
    added_tokens: list[Json] = dataclasses.field(default_factory=list)


def _vocabulary(source: str, folder: Path) -> Vocabulary:
    config = _json(folder / "tokenizer_config.json", dict)
    stored = _json(folder / "tokenizer.json", _TokenizerFile)
    normalizer = stored.normalizer or {}
    for kind, known in (
        (stored.model.get("type"), "WordPiece"),
        (normalizer.get("type"), "BertNormalizer"),
        (config.get("tokenizer_class"), r"\w*(Bert|Electra|PreTrained)Tokenizer(Fast)?|.*Backend"),
    ):
        if kind and not re.fullmatch(known, str(kind)):
            raise UsageError(f"{source} has the tokeniser {kind!r}. {_ONLY_BERT}")
    if added := [each.get("content") for each in stored.added_tokens if not each.get("special")]:
        raise UsageError(f"{source} adds the tokens {listing(added)}. Choose a model with none.")

    pieces = _pieces(source, folder, stored.model.get("vocab"))
    if absent := [piece for piece in REQUIRED_PIECES if piece not in pieces]:
        raise UsageError(f"The vocabulary of {source} lacks {listing(absent)}. {_ONLY_BERT}")
    lower = config.get("do_lower_case", normalizer.get("lowercase", True))
    strip = config.get("strip_accents", normalizer.get("strip_accents"))
    chinese = config.get("tokenize_chinese_chars", normalizer.get("handle_chinese_chars", True))
    return Vocabulary(pieces, bool(lower), bool(lower if strip is None else strip), bool(chinese))


def _pieces(source: str, folder: Path, ids: object) -> list[str]:
    if isinstance(ids, dict):
        by_id = {index: piece for piece, index in ids.items()}
        return [by_id.get(index, "") for index in range(max(by_id, default=-1) + 1)]
    path = folder / "vocab.txt"
    if not path.exists():
        raise UsageError(f"{source} has no vocab.txt or tokenizer.json. Save its tokeniser there.")
    try:
        return path.read_text("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from None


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
        raise _damaged(path, error) from None
    for name, shape in shapes.items():
        if name not in found or list(found[name].shape) != shape:
            raise UsageError(
                f"{path} has no {name} of shape {shape}, which its config.json calls for. "
                "Use the files of one model."
            )
        found[name] = found[name].astype(np.float32, copy=False)
        if not np.isfinite(found[name]).all():
            raise _damaged(path, f"{name} is not finite")
    return found


def _usual_name(name: str) -> str:
    """A model with a head puts "bert." first, and an old one has TensorFlow's names for a norm."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
