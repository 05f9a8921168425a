"""Chooses a column's kind from its profile and its name."""

from __future__ import annotations

from typing import NamedTuple

from estkit.data import names
from estkit.data.inference import slips
from estkit.data.inference.profile import Profile
from estkit.data.notices import warn_once
from estkit.data.schema import Column, Kind
from estkit.data.values import numbers

_ID_WORDS = {"id", "uid", "uuid", "guid", "rowid", "idx"}
_ROW_NAMES = {"index", "row", "no", "key", "unnamed", "rownames"}
_CODE_WORDS = _ID_WORDS | {"code", "zip", "zipcode", "postcode", "postal", "sku"}
_TEXT_WORDS = {"text", "message", "sentence", "review", "comment", "question", "tweet", "query"}
_DATE_WORDS = {"date", "datetime", "day", "when", "created", "updated"}
_TOKEN_WORDS = {"token", "tokens", "word", "words", "ids"}


class Verdict(NamedTuple):
    column: Column
    doubtful: bool = False  # Some value may not fit the kind. Reading the column will say which.
    last_resort: Kind | None = None  # What to read it as if no other column is of use.


def few_strays(fitting: int, strays: int) -> bool:
    """Whether the values that do not fit are rare enough to be mistakes."""
    return fitting >= 3 * strays and strays <= max(1, fitting / 50) and fitting > 0


def decide(profile: Profile, rows: int, date_order: str | None) -> Verdict:
    name, missing = profile.name, rows - profile.present
    if profile.unreadable is not None:
        return _ignored(name, f"holds {str(profile.unreadable)[:40]}, which cannot be read")
    if not profile.present:
        return _ignored(name, "empty")
    if profile.lists.count:
        return _list(profile, missing)
    if profile.distinct.count == 1 and not missing and rows > 1:
        return _ignored(name, "constant")
    if _holds_numbers(profile):
        return _number(profile, rows)
    dates = profile.dates
    if few_strays(dates.count, strays := max(dates.others, profile.numbers.count)):
        order = date_order or (next(iter(dates.votes)) if len(dates.votes) == 1 else None)
        note = {"dmy": "day first", "mdy": "month first", None: ""}[order]
        column = Column(name, Kind.DATE, missing=rows - dates.count, note=note, date_order=order)
        unsettled = len(dates.votes) > 1 or (dates.ambiguous > 0 and order is None)
        return Verdict(column, doubtful=strays > 0 or unsettled)
    return _string(profile, missing)


def _ignored(name: str, note: str, last_resort: Kind | None = None) -> Verdict:
    return Verdict(Column(name, Kind.IGNORED, note=note), last_resort=last_resort)


def _last_word(name: str) -> str:
    return "".join(names.words(name)[-1:])


def _holds_numbers(profile: Profile) -> bool:
    """Numbers, perhaps spoilt by a few words; but not codes, nor categories such as 1, 2, 3+."""
    counts = profile.numbers
    if not counts.words:
        return counts.count > 0
    if _last_word(profile.name) in _CODE_WORDS or (counts.whole and counts.padded):
        return False
    measured = profile.distinct.count > 20 or not counts.whole
    placeholders = measured and counts.distinct_words.count <= 3 and counts.count > counts.words
    return placeholders or few_strays(counts.count, counts.words)


def _number(profile: Profile, rows: int) -> Verdict:
    name, counts, word = profile.name, profile.numbers, _last_word(profile.name)
    missing = rows - counts.count
    if counts.whole and not counts.words:
        unique = profile.distinct.ratio >= 0.99
        row_name = name.startswith("__index") or _ROW_NAMES.issuperset(names.words(name) or [name])
        if unique and (word in _ID_WORDS or row_name):
            return _ignored(name, "id")
        if counts.padded or word in _CODE_WORDS:
            if unique and counts.count >= 20:
                return _ignored(name, "id")
            return Verdict(Column(name, Kind.CATEGORY, missing=missing, note="a code"))
        # A counter keeps counting when some rows are split off; a run of years does not start low.
        dense = counts.high - counts.low < 1.5 * counts.count
        if unique and dense and counts.count >= (10 if 0 <= counts.low <= 2 else 200):
            return _ignored(name, "id (a row counter)", Kind.NUMBER)
    if _DATE_WORDS.intersection(names.words(name)) and 20_000 < counts.low <= counts.high < 60_000:
        warn_once(
            f"Column {name!r} seems to hold a spreadsheet's serial dates, and is read as numbers. "
            "To have it read as dates, format it as dates before saving."
        )
    infinite = max(-counts.low, counts.high) > numbers.LARGEST
    return Verdict(Column(name, Kind.NUMBER, missing=missing), counts.words > 0 or infinite)


def _string(profile: Profile, missing: int) -> Verdict:
    name, text, distinct = profile.name, profile.text, profile.distinct
    words, varied = text.mean_words, distinct.ratio > 0.5
    if 2 * text.with_unit > text.count and varied and _last_word(name) not in _CODE_WORDS:
        warn_once(
            f"Column {name!r} seems to hold numbers with units, such as '12 kg'. "
            "Remove the units to have it read as numbers."
        )
    if text.number_runs > 0.8 * text.count:
        kind = Kind.TOKENS if _last_word(name) in _TOKEN_WORDS else Kind.NUMERIC_SEQUENCE
        return Verdict(Column(name, kind, missing=missing), doubtful=True)
    if distinct.ratio >= 0.99 and _last_word(name) in _ID_WORDS:
        return _ignored(name, "id")
    if (
        (words >= 4 and (distinct.count > 50 or distinct.ratio > 0.2))
        or (words >= 3 and varied)
        or (words >= 1.5 and varied and distinct.count >= 30)
        or (words >= 1.5 and _last_word(name) in _TEXT_WORDS)
    ):
        return Verdict(Column(name, Kind.TEXT, missing=missing))
    enough = 5 if text.with_digits == text.count else 30
    if distinct.ratio >= 0.98 and profile.present >= enough:
        return _ignored(name, "id (nearly every value differs)", Kind.TEXT)
    if merges := slips.find(distinct.few()):
        slip, usual = next(iter(merges.items()))
        warn_once(
            f"Column {name!r} has categories that differ only in case or punctuation, such as "
            f"{usual!r} and {slip!r}. They are kept apart; if they are the same, spell them alike."
        )
    last_resort = Kind.TEXT if varied or words >= 2 else None
    return Verdict(Column(name, Kind.CATEGORY, missing=missing), last_resort=last_resort)


def _list(profile: Profile, missing: int) -> Verdict:
    name, counts = profile.name, profile.lists
    if not counts.items:
        return _ignored(name, "empty")
    numeric = few_strays(counts.numbers, counts.items - counts.numbers)
    if counts.widths and not numeric:
        return _ignored(name, "holds lists of lists of strings, which cannot be read")
    named = counts.quoted or _last_word(name) in _TOKEN_WORDS
    token_ids = named and counts.whole and not counts.widths
    if token_ids or not numeric:
        return Verdict(Column(name, Kind.TOKENS, missing=missing))
    width = max(filter(None, counts.widths), key=counts.widths.__getitem__, default=1)
    doubtful = len(counts.widths) > 1 or counts.numbers < counts.items
    return Verdict(Column(name, Kind.NUMERIC_SEQUENCE, width, missing), doubtful)
