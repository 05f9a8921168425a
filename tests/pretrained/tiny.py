"""A tiny BERT in Hugging Face's layout, and what any BERT computes, in NumPy."""

import json
import math
import string

import numpy as np
from safetensors.numpy import load_file, save_file

LETTERS = string.ascii_letters + string.digits + "éß中σς"
PIECES = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "fox", "run", "far", "cafe", "##ing"),
    *LETTERS,
    *(f"##{letter}" for letter in LETTERS),
    *"!?.,'[]#",
]
WIDTH, POSITIONS = 8, 24


def write(folder, *, lower_case=True, layers=1, prefix="", **changes):
    config = {
        "model_type": "bert",
        "vocab_size": len(PIECES),
        "hidden_size": WIDTH,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "intermediate_size": 12,
        "max_position_embeddings": POSITIONS,
    }
    random, weights = np.random.default_rng(0), {}
    for name, rows in (("word", len(PIECES)), ("position", POSITIONS), ("token_type", 2)):
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(size=(rows, WIDTH))
    shapes = {"embeddings.LayerNorm": [WIDTH]}
    for layer in (f"encoder.layer.{number}." for number in range(layers)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}attention.{part}"] = [WIDTH, WIDTH]
        shapes[f"{layer}intermediate.dense"] = [12, WIDTH]
        shapes[f"{layer}output.dense"] = [WIDTH, 12]
        shapes[f"{layer}attention.output.LayerNorm"] = shapes[f"{layer}output.LayerNorm"] = [WIDTH]
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.3, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lower_case}))
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n", "utf-8")
    stored = {prefix + name: value.astype(np.float32) for name, value in weights.items()}
    save_file(stored, folder / "model.safetensors")
    return folder


def vectors(folder, ids):
    """One row's vector for each id."""
    config = json.loads((folder / "config.json").read_text())
    weights = load_file(folder / "model.safetensors")

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        scores = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return scores * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids].astype(np.float64)
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings.LayerNorm")
    for layer in (f"encoder.layer.{number}." for number in range(config["num_hidden_layers"])):
        parts = (dense(x, f"{layer}attention.self.{part}") for part in ("query", "key", "value"))
        heads = []
        split = (np.hsplit(part, config["num_attention_heads"]) for part in parts)
        for query, key, value in zip(*split, strict=True):
            odds = np.exp(query @ key.T / math.sqrt(key.shape[1]))
            heads.append(odds / odds.sum(1, keepdims=True) @ value)
        x += dense(np.hstack(heads), f"{layer}attention.output.dense")
        x = norm(x, f"{layer}attention.output.LayerNorm")
        inner = dense(x, f"{layer}intermediate.dense")
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(x + dense(inner, f"{layer}output.dense"), f"{layer}output.LayerNorm")
    return x
