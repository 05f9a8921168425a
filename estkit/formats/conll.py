"""CoNLL and CoNLL-U: a token and its tags on each line, and a blank line after each sentence."""

from __future__ import annotations

import collections
import functools
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from estkit.errors import UsageError
from estkit.formats import cells, limits, streams
from estkit.formats.chunk import Chunk, Source, listed_place
from estkit.formats.names import fold

_CONLLU = ("index", "tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_TAG_NAMES = {"tag", "tags", "label"}
_CHUNK_TOKENS = 2**15
_COMMENT = re.compile(r"-DOCSTART-|# ?[\w.]+ =|# (newdoc|newpar|id)\b.{2}")
_BIO = re.compile(r"O|[BIMESLU][-_]\S+|\S+[-_][BIMESLU]")
_PART_OF_SPEECH = re.compile(r"[^a-z\d]{1,8}")


class _FirstLines:
    """What the first lines show."""

    def __init__(self, text: str) -> None:
        lines = [line.strip(" \t") for line in text.split("\n", 1000)[:-1]]
        filled = [line for line in lines if line and not line.startswith(("#", "-DOCSTART-"))]
        tabbed = 2 * sum("\t" in line for line in filled) > len(filled)
        self.split = re.compile(" *\t *" if tabbed else "[ \t]+").split
        self.rows = [self.split(line) for line in filled]
        self.width = max(
            c := collections.Counter(map(len, self.rows)), key=c.__getitem__, default=1
        )
        self.sentences = sum(bool(a and not b) for a, b in itertools.pairwise(lines))
        self.numbered = self.width > 2 and all(re.fullmatch(r"[\d.-]+", r[0]) for r in self.rows)
        self.is_conllu = self.width == len(_CONLLU) and self.numbered

    def names(self) -> list[str]:
        if self.is_conllu:
            return list(_CONLLU)
        first = ["index", "tokens"] if self.numbered else ["tokens"]
        middle = [f"column_{number}" for number in range(len(first) + 1, self.width)]
        return [*first, *middle, "tags"][: self.width]


def recognises(source: Source, text: str) -> bool:
    """A table may have blank lines too, so unless the file is named as CoNLL it must show tags."""
    if source.is_named(
        "conll[ux]?|conll\\d+|iob2?|bio(es)?|bmes|bilou"
    ) or text.lstrip().startswith("-DOCSTART-"):
        return True
    if "\n" not in text or not re.search(r"\n[ \t]*\n", text[: 2**16]):
        return False
    layout = _FirstLines(text)
    rows = [row for row in layout.rows if len(row) == layout.width]
    if layout.width < 2 or len(rows) < 0.9 * len(layout.rows) or rows[0] != layout.rows[0]:
        return False
    if layout.is_conllu:
        return rows[0][0] in ("1", "1-2", "1-3") and all(
            _PART_OF_SPEECH.fullmatch(row[3]) for row in rows
        )
    if all(_BIO.fullmatch(row[-1]) for row in rows) and any(row[-1] == "O" for row in rows):
        return True
    has_header = fold(rows[0][-1]) in map(fold, source.expected.names)
    words = sum(row[0].isalpha() for row in rows)
    return (
        not (source.options.column_names or has_header or source.is_named("csv"))
        and 2 <= layout.sentences <= len(rows) / 2 < words
        and all(_PART_OF_SPEECH.fullmatch(row[-1]) and " " not in row[0] for row in rows)
    )


def read(source: Source, blocks: streams.Blocks) -> Iterator[Chunk]:
    """A row for each sentence, and a column of lists for each field."""
    first = next(blocks)
    layout = _FirstLines(first[1])
    names = _declare(source, layout)
    starts: list[int] = []
    lengths: list[int] = []
    rows: list[list[str]] = []

    def chunk() -> Chunk:
        columns = (cells.nest(pa.array(c), np.array(lengths)) for c in zip(*rows, strict=True))
        place = functools.partial(listed_place, "the sentence from line", starts)
        return Chunk(source, pa.table(list(columns), names), place)

    for start, sentence in _sentences(source, layout, itertools.chain([first], blocks)):
        starts.append(start)
        lengths.append(len(sentence))
        rows += sentence
        if len(rows) >= _CHUNK_TOKENS:
            yield chunk()
            starts, lengths, rows = [], [], []
    if rows:
        yield chunk()


def _declare(source: Source, layout: _FirstLines) -> list[str]:
    """Names the columns, and ignores other annotations, which would leak the tags."""
    names = layout.names()
    tokens, tags = names.index("tokens"), 3 if layout.is_conllu else layout.width - 1
    if given := [each for each in source.expected.headerless if len(each) == layout.width]:
        names = list(given[0])
    elif tags != tokens:
        names[tags] = next((n for n in source.expected.names if n in _TAG_NAMES), names[tags])
    source.text_format, source.label = "conll", names[tags] if tags != tokens else None
    source.kinds |= dict.fromkeys(names, ("ignored", "an annotation"))
    source.kinds[names[tokens]] = "tokens", ""
    return names


def _sentences(
    source: Source, layout: _FirstLines, blocks: streams.Blocks
) -> Iterator[tuple[int, list[list[str]]]]:
    start, sentence = 0, list[list[str]]()
    for first, text in itertools.chain(blocks, [(0, "\n")]):
        for number, line in enumerate(text.split("\n")[:-1], first):
            if not (line := line.strip(" \t")):
                if sentence:
                    yield start, sentence
                sentence = []
                continue
            fields = layout.split(line)
            fits = len(fields) == layout.width
            if line[0] in "#-" and (_COMMENT.match(line) or (line[0] == "#" and not fits)):
                continue
            if not fits:
                raise UsageError(
                    f"{source.name}, line {number} has {len(fields)} of CoNLL's fields, where "
                    f"{layout.width} were expected: {cells.show(line)}\nGive each token its tags, "
                    "or remove the line."
                )
            if layout.numbered and not fields[0].isdecimal():
                continue  # A range of words, which follow one by one, or an empty node.
            start = start if sentence else number
            sentence.append(fields)
            if len(sentence) > limits.SEQUENCE_STEPS:
                raise UsageError(
                    f"{source.name}, line {start}: the sentence exceeds the limit of "
                    f"{limits.SEQUENCE_STEPS:,} tokens. Put a blank line after each sentence."
                )
