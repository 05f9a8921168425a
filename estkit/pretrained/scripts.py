"""Which encoder to try for text whose letters another one lacks."""

from __future__ import annotations

import collections
import unicodedata
from collections.abc import Mapping

from estkit.pretrained.description import Description

# The scripts whose letters each one's vocabulary has, as the names of Unicode's letters begin.
_SCRIPTS = {
    "google-bert/bert-base-multilingual-cased": (
        *("Arabic", "Armenian", "Bengali", "Cjk", "Cyrillic", "Devanagari", "Georgian", "Greek"),
        *("Gujarati", "Gurmukhi", "Hangul", "Hebrew", "Hiragana", "Kannada", "Katakana", "Latin"),
        *("Malayalam", "Myanmar", "Tamil", "Telugu", "Thai"),
    ),
    "sentence-transformers/LaBSE": ("Ethiopic", "Khmer", "Lao", "Oriya", "Sinhala", "Tibetan"),
}


def advice(characters: Mapping[str, int], description: Description) -> str:
    """For the counts of the characters in the words that this encoder does not know."""
    pieces, scripts = set(description.vocabulary.pieces), collections.Counter[str]()
    for character, count in characters.items():
        if character not in pieces:
            scripts[unicodedata.name(character, "?").split()[0].title()] += count
    script = max(scripts, key=scripts.__getitem__, default="")
    for name, known in _SCRIPTS.items():
        if script in known and name != description.source:
            shown = "Chinese" if script == "Cjk" else script
            return f"For the {shown} script, try --pretrained {name}, or --model rnn."
    return "Try --model rnn, which learns its words from your data."
