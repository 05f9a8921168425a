"""What the readers of a Hugging Face folder share."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

import msgspec

from estkit.errors import UsageError

Record = TypeVar("Record")

ONLY_BERT = "Choose a BERT with BERT's own tokeniser, such as google-bert/bert-base-cased."


def read_json(path: Path, kind: type[Record]) -> Record:
    """A file that is absent reads as an empty object."""
    try:
        return msgspec.json.decode(path.read_bytes() if path.exists() else b"{}", type=kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"Cannot use {path}: {error}. {ONLY_BERT}") from None
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None


def damaged(what: object, problem: object) -> UsageError:
    return UsageError(
        f"{what} is damaged ({problem}). Copy it again or, in the hub's cache, delete the model."
    )
