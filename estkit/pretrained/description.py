"""All that is needed to build an encoder's graph, which is everything but its weights."""

from __future__ import annotations

import dataclasses
from typing import Annotated, Literal

import msgspec

_Size = Annotated[int, msgspec.Meta(ge=1)]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The fields are those of a BERT's `config.json`."""

    vocab_size: _Size
    hidden_size: _Size
    num_hidden_layers: _Size
    num_attention_heads: _Size
    intermediate_size: _Size
    max_position_embeddings: _Size
    type_vocab_size: _Size = 2
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    def shapes(self) -> dict[str, list[int]]:
        """Each weight's shape, by its name in a Hugging Face file. A matrix is [out, in]."""
        width, inner = self.hidden_size, self.intermediate_size
        found = {
            "embeddings.word_embeddings.weight": [self.vocab_size, width],
            "embeddings.position_embeddings.weight": [self.max_position_embeddings, width],
            "embeddings.token_type_embeddings.weight": [self.type_vocab_size, width],
        }
        layer = {
            **{f"attention.self.{part}": [width, width] for part in ("query", "key", "value")},
            "attention.output.dense": [width, width],
            "attention.output.LayerNorm": [width],
            "intermediate.dense": [inner, width],
            "output.dense": [width, inner],
            "output.LayerNorm": [width],
        }
        with_biases = {"embeddings.LayerNorm": [width]} | {
            f"encoder.layer.{number}.{name}": shape
            for number in range(self.num_hidden_layers)
            for name, shape in layer.items()
        }
        for name, shape in with_biases.items():
            found |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return found


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A WordPiece tokeniser's pieces, in the order of their ids, and how it prepares text.

    Attributes:
        split_chinese: Whether each Chinese character is a word.
    """

    pieces: list[str]
    lower_case: bool
    strip_accents: bool
    split_chinese: bool


@dataclasses.dataclass(frozen=True)
class Description:
    """`source` is the name or the folder that the user gave."""

    source: str
    architecture: Architecture
    vocabulary: Vocabulary
