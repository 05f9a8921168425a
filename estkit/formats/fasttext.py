"""fastText's lines: a text, with its labels as words that start with `__label__`."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from estkit.formats import streams
from estkit.formats.chunk import Chunk, Source, listed_place

_LABEL = r"(?:^|[ \t]+)__label__([^ \t]+)"
_FIRST_LABEL = re.compile(r"(?m)^[ \t]*__label__[^\s,;]+[ \t]|^[^\t\n]* __label__\S+[ \t]*$")
_LABEL_AND_COMMA = re.compile(r"(__label__[^\s,]+),")


def recognises(source: Source, text: str) -> bool:
    """Whether most of the first lines start or end with a label."""
    if source.options.delimiter or "__label__" not in text[: 2**16]:
        return False
    lines = _first_lines(text)
    if _has_commas(lines):
        commas = {_LABEL_AND_COMMA.sub("", line).count(",") for line in lines}
        has_more_columns = len(lines) > 2 and len(commas) == 1 and 0 not in commas
        return "__label__" in lines[0] and not (has_more_columns or source.options.column_names)
    labelled = [bool(_FIRST_LABEL.search(line)) for line in lines]
    # A table with such labels has a header, or more columns.
    is_table = any(line.count("\t") > 1 for line in lines) or ("\t" in lines[0] and not labelled[0])
    return 2 * sum(labelled) >= len(lines) and not is_table


def _first_lines(text: str) -> list[str]:
    return [line for line in text[: 2**16].split("\n", 50)[:50] if line.strip()]


def _has_commas(lines: list[str]) -> bool:
    """Whether a comma ends the labels. Where only a few have one, it is part of their names."""
    ended = (re.match(r"\s*(__label__[^\s,]+[ \t]+)*__label__[^\s,]+,", line) for line in lines)
    return 2 * sum(map(bool, ended)) > len(lines)


def read(source: Source, blocks: streams.Blocks) -> Iterator[Chunk]:
    """The columns `label`, with spaces between several, and `text`."""
    given = next(iter(source.expected.headerless), ())
    names = given if len(given) == 2 else ("label", "text")
    source.text_format, source.label = "fasttext", names[0]
    source.kinds[names[1]] = "text", ""
    pattern = re.compile(_LABEL)
    start = next(blocks)
    has_commas = _has_commas(_first_lines(start[1]))
    for first, text in itertools.chain([start], blocks):
        text = _LABEL_AND_COMMA.sub(r"\1 ", text) if has_commas else text
        if numbered := streams.numbered_lines(first, text):
            numbers, lines = zip(*numbered, strict=True)
            labels = pa.array([" ".join(pattern.findall(line)) for line in lines])
            texts = pc.replace_substring_regex(pa.array(lines), _LABEL, "")
            place = functools.partial(listed_place, "line", numbers)
            yield Chunk(source, pa.table([labels, texts], names), place)
