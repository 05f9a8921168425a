"""Reads a Hugging Face tokeniser's files, and refuses whatever would give other ids than ours."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from estkit.errors import UsageError, listing
from estkit.formats.files import Json
from estkit.pretrained.description import Vocabulary
from estkit.pretrained.hub_files import ONLY_BERT, damaged, read_json
from estkit.pretrained.wordpiece import END, LONGEST_WORD, REQUIRED_PIECES, SPECIAL_PIECES, START

NAMES = [
    "added_tokens.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
]

_BERT_CLASS = r"(Bert|ConvBert|DistilBert|Electra|MobileBert|SqueezeBert)Tokenizer(Fast)?"
_PLAIN_CLASS = r"PreTrainedTokenizerFast|TokenizersBackend"  # They only run tokenizer.json.

# The values that BERT's tokeniser has. None stands for a key that is absent.
_CONFIG: Mapping[str, list[object]] = {
    "do_basic_tokenize": [True, None],
    "never_split": [None, []],
    "split_special_tokens": [False, None],
    "auto_map": [None],
    **{f"{piece[1:-1].lower()}_token": [piece, None] for piece in SPECIAL_PIECES},
}
_STEPS: Mapping[str, list[object]] = {
    "model.type": ["WordPiece", None],
    "normalizer.type": ["BertNormalizer"],
    "normalizer.clean_text": [True],
    "piece_normalizer.type": [None],
    "pre_tokenizer.type": ["BertPreTokenizer"],
    "model.unk_token": ["[UNK]"],
    "model.continuing_subword_prefix": ["##"],
    "model.max_input_chars_per_word": [LONGEST_WORD],
    "post_processor.type": ["TemplateProcessing", "BertProcessing"],
}
# The keys of tokenizer_config.json for the normaliser's.
_SWITCHES = {
    "lowercase": "do_lower_case",
    "strip_accents": "strip_accents",
    "handle_chinese_chars": "tokenize_chinese_chars",
}


def vocabulary(source: str, folder: Path) -> Vocabulary:
    """From `tokenizer.json` if there is one, and otherwise from `vocab.txt`."""
    try:
        return _vocabulary(source, folder)
    except (AttributeError, KeyError, TypeError) as error:
        raise damaged(f"The tokeniser in {folder}", repr(error)) from None


def _vocabulary(source: str, folder: Path) -> Vocabulary:
    config = read_json(folder / "tokenizer_config.json", dict)
    stored = read_json(folder / "tokenizer.json", dict)
    kind = config.get("tokenizer_class")
    kind = kind or read_json(folder / "config.json", dict).get("tokenizer_class") or "BertTokenizer"
    is_plain = bool(stored and re.fullmatch(_PLAIN_CLASS, kind))
    if not (is_plain or re.fullmatch(_BERT_CLASS, kind)):
        raise UsageError(f"{source} has the tokenizer_class {kind!r}. {ONLY_BERT}")
    if stored:
        _require(source, "tokenizer.json", stored, _STEPS)
    pieces = _by_id(source, stored["model"]["vocab"]) if stored else _lines(source, folder)
    ids = {piece: index for index, piece in enumerate(pieces)}
    if absent := [piece for piece in REQUIRED_PIECES if piece not in ids]:
        raise UsageError(f"The vocabulary of {source} lacks {listing(absent)}. {ONLY_BERT}")

    roles = read_json(folder / "special_tokens_map.json", dict)
    numbered = read_json(folder / "added_tokens.json", dict)
    added = [*stored.get("added_tokens", ()), *_named_tokens(config), *_named_tokens(roles)]
    added += [{"content": token, "id": index} for token, index in numbered.items()]
    _check_added(source, added, ids)
    _require(source, "tokenizer_config.json", config, _CONFIG)
    _require(source, "special_tokens_map.json", roles, _CONFIG)

    asked = {key: config[name] for key, name in _SWITCHES.items() if name in config}
    if not stored:
        return _with_switches(pieces, asked)
    _check_marks(source, stored, ids)
    found = _with_switches(pieces, stored["normalizer"])
    if not is_plain and found != _with_switches(pieces, stored["normalizer"] | asked):
        names = [_SWITCHES[key] for key in asked if asked[key] != stored["normalizer"].get(key)]
        raise UsageError(
            f"In {source}, tokenizer_config.json and the normalizer of tokenizer.json disagree on "
            f"{listing(names)}. Correct the one that the model was not trained with."
        )
    return found


def _require(source: str, file: str, content: Json, allowed: Mapping[str, list[object]]) -> None:
    for path, values in allowed.items():
        found: Any = content
        for key in path.split("."):
            found = (found or {}).get(key)
        if path.endswith("_token") and isinstance(found, dict):
            found = found["content"]
        if found not in values:
            has = f"no {path.removesuffix('.type')}" if found is None else f"the {path} {found!r}"
            raise UsageError(f"The {file} of {source} has {has}, unlike BERT's. {ONLY_BERT}")


def _named_tokens(config: Json) -> Iterator[Json]:
    """The tokens that `transformers` adds for a tokenizer_config.json or a map of special ones."""
    for index, token in (config.get("added_tokens_decoder") or {}).items():
        yield {**token, "id": int(index)}
    for key, value in config.items():
        if key.endswith("_token") and isinstance(value, str | dict):
            tokens = [value]
        elif key.endswith("_special_tokens") and isinstance(value, list | dict):
            tokens = list(value.values() if isinstance(value, dict) else value)
        else:
            continue
        yield from ({"content": t if isinstance(t, str) else t["content"]} for t in tokens)


def _check_added(source: str, added: list[Json], ids: Mapping[str, int]) -> None:
    if others := dict.fromkeys(t["content"] for t in added if t["content"] not in SPECIAL_PIECES):
        raise UsageError(f"{source} has the added tokens {listing(others)}. Choose one with none.")
    for token in added:
        piece = token["content"]
        changed = [key for key in ("normalized", "single_word", "control") if token.get(key)]
        if piece not in ids or token.get("id", ids[piece]) != ids[piece]:
            changed.append("id")
        if changed:
            raise UsageError(
                f"The added token {piece!r} of {source} differs from BERT's in {listing(changed)}. "
                f"{ONLY_BERT}"
            )


def _check_marks(source: str, stored: Json, ids: Mapping[str, int]) -> None:
    """In a text each special piece must stay whole, and the start and the end must go around it."""
    whole = {token["content"] for token in stored.get("added_tokens", ())}
    if split := [piece for piece in SPECIAL_PIECES if piece in ids and piece not in whole]:
        raise UsageError(
            f"The tokenizer.json of {source} lacks {listing(split)} among its added_tokens, unlike "
            f"BERT's. {ONLY_BERT}"
        )
    if _template(stored["post_processor"]) != [([ids[START]], 0), ("A", 0), ([ids[END]], 0)]:
        raise UsageError(
            f"The post_processor of {source} does not give '{START} text {END}'. {ONLY_BERT}"
        )


def _template(processor: Json) -> list[tuple[object, int]]:
    """The ids, or the name of the text, and the type id at each place."""
    if processor["type"] == "BertProcessing":
        return [(processor["cls"][1:], 0), ("A", 0), (processor["sep"][1:], 0)]
    places = []
    for place in processor["single"]:
        if named := place.get("SpecialToken"):  # These two are of the format's version 1.
            place = named | processor["special_tokens"][named["id"]]
        elif named := place.get("Sequence"):
            place = named | {"seq": named["id"]}
        places.append((place.get("ids") or place.get("seq"), place.get("type_id", 0)))
    return places


def _with_switches(pieces: list[str], normalizer: Json) -> Vocabulary:
    lower, strip = bool(normalizer.get("lowercase", True)), normalizer.get("strip_accents")
    chinese = bool(normalizer.get("handle_chinese_chars", True))
    return Vocabulary(pieces, lower, lower if strip is None else bool(strip), chinese)


def _by_id(source: str, ids: Mapping[str, int]) -> list[str]:
    by_id = {index: piece for piece, index in ids.items()}
    if shared := [piece for piece, index in ids.items() if by_id[index] != piece]:
        raise UsageError(
            f"In {source}, other pieces have the ids of {listing(shared)}. {ONLY_BERT}"
        )
    return [by_id.get(index, "") for index in range(max(by_id, default=-1) + 1)]


def _lines(source: str, folder: Path) -> list[str]:
    path = folder / "vocab.txt"
    if not path.exists():
        raise UsageError(f"{source} has no vocab.txt or tokenizer.json. Save its tokeniser there.")
    try:
        lines = path.read_bytes().decode("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    return [line.rstrip() for line in lines]
