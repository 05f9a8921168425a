"""Warns where a guess about a table or a column may well be wrong, and says how to settle it."""

from __future__ import annotations

import pyarrow.compute as pc

from estkit.columns import Column, Kind, name_hints
from estkit.data.inference.profile import Profile
from estkit.data.reading import warn_of_spreadsheet_errors
from estkit.errors import listing, warn_once
from estkit.formats import cells, names
from estkit.formats.chunk import INDEX, NO_HEADER_HINT, Chunk, header_looks_like_data
from estkit.targets import classes


def of_header(first: Chunk) -> None:
    """A name that recurs below itself is a value, as is a number or a sentence."""
    texts = {name: cells.untyped(first.raw(name)[:1000]) for name in first.names[:100]}
    recurring = sum(bool(pc.equal(text, name).true_count) for name, text in texts.items())
    if header_looks_like_data(first.names) or 2 * recurring > len(texts):
        warn_once(f"{first.source.name}: the first row looks like data. {NO_HEADER_HINT}")


def of_column(column: Column, profile: Profile) -> None:
    """Warns of the likeliest way in which the column's final kind is wrong, if there is one."""
    if column.kind in (Kind.NUMBER, Kind.DATE):
        warn_of_spreadsheet_errors(column.name, profile.spreadsheet_errors)
    if column.kind is Kind.NUMBER:
        doubt = None if column.unit else _of_numbers(profile)
    elif profile.numbers.words and column.kind in (Kind.CATEGORY, Kind.TEXT, Kind.IGNORED):
        doubt = _of_strings(column, profile)
    elif column.note == name_hints.ROW_COUNTER:
        doubt = (
            'looks like a row counter, and is left out. To use it, set its "kind" to "number" in '
            "a --schema file."
        )
    elif column.note == INDEX and not column.name.startswith("__index"):
        doubt = "is the frame's index, and is left out. To use it, call reset_index() first."
    else:
        doubt = None
    if doubt:
        quoted = [*map(repr, profile.numbers.units.strays + profile.distinct.few())]
        quoted += [cells.show(profile.dates.stray)] if profile.dates.stray else []
        warn_once(f"Column {column.name!r} {doubt}", quoted)


def _of_numbers(profile: Profile) -> str | None:
    counts, words = profile.numbers, names.words(profile.name)
    if name_hints.DATES.intersection(words) and name_hints.QUANTITIES.isdisjoint(words):
        as_dates = "and is read as numbers. To have it read as dates, write them as 2024-01-31."
        if 20_000 < counts.low <= counts.high < 60_000:
            return f"seems to hold a spreadsheet's serial dates, {as_dates}"
        if counts.whole and 1900_01_01 <= counts.low <= counts.high <= 2100_12_31:
            return f"seems to hold dates such as 20240131, {as_dates}"
    if not counts.whole or (name_hints.QUANTITIES | name_hints.DATES).intersection(words):
        return None
    one_length = counts.low >= 10**5 and len(f"{counts.low:.0f}") == len(f"{counts.high:.0f}")
    unique = profile.distinct.ratio >= 0.99 and counts.count >= 20
    named = counts.low >= 1000 and name_hints.last_word(profile.name) in name_hints.SERIAL_NUMBERS
    if named or (unique and (one_length or counts.rising)) or counts.low >= 10**11:
        return (
            "holds integers that look like ids or codes, and is read as numbers. Leave it out "
            'with --ignore or --id_column, or set its "kind" to "category" in a --schema file.'
        )
    return None


def _of_strings(column: Column, profile: Profile) -> str | None:
    text, counts = profile.text, profile.numbers
    how = "is left out" if column.kind is Kind.IGNORED else f"is read as {column.kind}"
    keep = 'Or settle its "kind" in a --schema file, or leave it out with --ignore.'
    if name_hints.last_word(column.name) in name_hints.CODES or column.note == "constant":
        return None
    if 2 * text.like_dates > text.count or 2 * profile.dates.count > profile.present:
        example = f", such as {cells.show(profile.dates.stray)}" if profile.dates.stray else ""
        return (
            f"mostly looks like dates, but {how}, since some are in no known form{example}. "
            f"Write them as 2024-01-31 14:30:00. {keep}"
        )
    measures = counts.units.explained * (profile.distinct.are_varied and not counts.units.are_codes)
    if counts.count + measures > counts.words - measures or 2 * text.like_numbers > text.count:
        return (
            f"mostly looks like numbers or times, but {how}, since it has "
            f"{listing(counts.units.strays)}. Correct those, or see --missing_values and "
            f"--decimal. {keep}"
        )
    is_category = column.kind is Kind.CATEGORY or (column.kind is Kind.TEXT and text.mean_words < 2)
    if is_category and (pairs := classes.near_duplicates(profile.distinct.few())):
        odd, usual = next(iter(pairs.items()))
        return (
            f"has categories that differ only in case or punctuation, such as {usual!r} and "
            f"{odd!r}. They are kept apart; if they are the same, spell them alike."
        )
    return None
