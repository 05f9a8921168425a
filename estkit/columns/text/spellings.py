"""What a word is, and the forms of it that a model looks up, as RE2 rules for every route."""

MAX_WORDS = 2000  # of a text

PREFIX_LENGTHS = (2, 3, 4)
SUFFIX_LENGTHS = (1, 2, 3, 4)
# Punctuation, symbols, and characters of scripts written without spaces are words of their own.
_STANDS_ALONE = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}])"
# Soft hyphens, joiners, direction marks, and what picks the look of an emoji or frames it.
_INVISIBLE = r"[\p{Cf}\p{Me}\x{34F}\x{FE00}-\x{FE0F}\x{E0100}-\x{E01EF}]"
SHAPE_RULES = [
    (r"\p{Ll}+", "a"),
    (r"\p{Lu}\p{Lu}+", "AA"),
    (r"\p{Lu}([^\p{Lu}]|$)", r"A\1"),
    (r"\pN", "0"),
    (r"\p{Lo}+", "o"),
]

Rules = list[tuple[str, str]]


def text_rules(keeps_invisible: bool) -> Rules:
    """They put spaces between a text's words."""
    visible = [] if keeps_invisible else [("\N{ZERO WIDTH SPACE}", " "), (_INVISIBLE, "")]
    return [*visible, (r"\pZ", " "), (_STANDS_ALONE, r" \1 ")]


def word_rules(keeps_invisible: bool) -> Rules:
    """They tidy a word. In lower case, a dotted I would be an i with a second, unseen dot."""
    tidy = [(_INVISIBLE, ""), ("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I")]
    return [] if keeps_invisible else tidy
