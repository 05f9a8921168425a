import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import Column, Kind, Label, Schema, Task, read_typed
from estkit.errors import UsageError
from estkit.formats import streams

TABLE = [
    ["unit price", "city", "y"],
    ["1234.5", "Zürich", "yes"],
    ["0.25", "Paris, TX", "no"],
    ["", "Zürich", "no"],
    ["-17", "", "yes"],
]
ROWS = [
    {"city": "Zürich", "unit price": 1234.5, "y": 1},
    {"city": "Paris, TX", "unit price": 0.25, "y": 0},
    {"city": "Zürich", "unit price": None, "y": 0},
    {"city": None, "unit price": -17.0, "y": 1},
]
LABEL = Label("y", Task.BINARY, ("no", "yes"))
SCHEMA = Schema(4, (Column("unit price", Kind.NUMBER), Column("city", Kind.CATEGORY)), LABEL)
TEXTS = Schema(2, (Column("text", Kind.TEXT),), LABEL, column_names=("y", "text"))


def save(table=TABLE, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(table)
    return text.getvalue()


CLEAN = save()
SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": save(delimiter=";"),
    "tabs": save(delimiter="\t"),
    "bars": save(delimiter="|"),
    "decimal commas": save(delimiter=";").replace(".", ","),
    "quoted decimal commas": save(quoting=csv.QUOTE_ALL).replace(".", ","),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": save(delimiter=";").replace(".", ",").replace("1234", "1.234"),
    "money": CLEAN.replace("1234.5", "$1234.50").replace("-17", "($17)"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "latin-1": CLEAN.encode("latin-1"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "no-break spaces": CLEAN.replace(" TX", "\xa0TX"),
    "crlf": save(lineterminator="\r\n"),
    "cr": save(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sales by city\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "export details": "Exported by,Ann\nRows,4\n" + CLEAN,
    "sep line": "sep=;\n" + save(delimiter=";"),
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,\n"),
    "spaces": "\n".join(" , ".join(f'"{cell} "' for cell in row) for row in TABLE),
    "question marks": save([[cell or "?" for cell in row] for row in TABLE]),
    "NA": save([[cell or "NA" for cell in row] for row in TABLE]),
    "reordered": save([row[::-1] for row in TABLE]),
    "trailing delimiters": save().replace("\n", ",\n"),
    "trailing delimiters below the header": save(TABLE[:1]) + save(TABLE[1:]).replace("\n", ",\n"),
    "header case and spaces": CLEAN.replace("unit price,city,y", " Unit Price,CITY ,Y"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(files, way):
    assert files.read(SAVED_AS[way], SCHEMA) == ROWS
    inferred = files.infer(SAVED_AS[way])
    assert inferred.rows == 4
    assert [(c.name.lower(), c.kind, c.missing) for c in inferred.features] == [
        ("city", Kind.CATEGORY, 1),
        ("unit price", Kind.NUMBER, 1),
    ]


@given(
    texts=st.lists(st.text("ab ,;\t\"\n'é語", max_size=8).map("x{}x".format), min_size=1),
    delimiter=st.sampled_from(",;|"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives_a_round_trip(shared_files, texts, delimiter, quoting, encoding):
    table = [["text", "y"], *([text, "no"] for text in texts)]
    content = save(table, delimiter=delimiter, quoting=quoting).encode(encoding)
    assert [row["text"] for row in shared_files.read(content, TEXTS)] == texts


def test_skipped_rows_are_reported_once(files, caplog):
    path = files.write("|1x3 Cross validator\n" + save(TABLE[1:]) + ",,\n")
    assert files.load(path, column_names=tuple(TABLE[0])) == ROWS
    title, blank = caplog.messages
    assert "line 1" in title
    assert "|1x3 Cross validator" in title
    assert "blank rows" in blank


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hi" she said', "plain", '"wholly quoted"'],
        ['"opens here', "would be swallowed", 'and closes here"'],
        ["plain", '"never closed', "plain"],
    ],
)
def test_stray_quotation_marks_swallow_no_rows(files, texts):
    rows = files.read("".join(f"no\t{text}\n" for text in texts), TEXTS)
    assert [row["text"] for row in rows] == texts


def test_tab_separated_quoting_is_honoured_when_sound(files):
    content = 'no\t"say ""hi"""\nyes\t"two\nlines"\n'
    assert [row["text"] for row in files.read(content, TEXTS)] == ['say "hi"', "two\nlines"]
    assert files.read('no\t"a"\n', TEXTS, quoting="none")[0]["text"] == '"a"'


@pytest.fixture
def long_file():
    """Two blocks, with a line break inside every row: row i starts on line 2 + 2 i."""
    return "y,text\n" + "".join(f'no,"{i}\n{"word, " * 20}."\n' for i in range(10_000))


def test_rows_span_blocks_and_batches_are_even(files, long_file):
    batches = list(read_typed(files.write(long_file), TEXTS))
    assert [len(batch) for batch in batches] == [4096, 4096, 1808]
    texts = [text for batch in batches for text in batch["text"].to_pylist()]
    assert texts == [f"{i}\n{'word, ' * 20}." for i in range(10_000)]


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("maybe,text\n", "line 20002, column 'y': unknown label 'maybe'"),
        ("\n,\nmaybe,text\n", "line 20004, column 'y'"),
        ("no,a,b\n", "line 20002 has 3 fields, where 2 were expected"),
        ('no,"open\nyes,"closed"\n', "line 20002: a quoted field is not closed"),
        ('no,"open\n', "line 20002: a quoted field is not closed"),
    ],
)
def test_a_late_mistake_is_placed_on_its_line(files, long_file, tail, message):
    with pytest.raises(UsageError, match=message):
        files.read(long_file + tail, TEXTS)


def test_latin_1_may_first_show_late(files, long_file):
    assert files.read((long_file + "no,café\n").encode("latin-1"), TEXTS)[-1]["text"] == "café"


def test_nothing_is_read_far_ahead(files, monkeypatch):
    path = files.write("y,text\n" + "no,some words here\n" * 400_000)
    blocks, line_blocks = [], streams.line_blocks
    monkeypatch.setattr(
        streams, "line_blocks", lambda *a: (blocks.append(1) or b for b in line_blocks(*a))
    )
    next(read_typed(path, TEXTS))
    assert path.stat().st_size > 7 * streams.BLOCK_BYTES
    assert len(blocks) == 1


def test_another_script_in_a_legacy_encoding_needs_the_flag(files):
    content = "y,text\nno,Привет всем\n".encode("cp1251")
    with pytest.raises(UsageError, match=r"line 2.*--encoding"):
        files.read(content, TEXTS)
    assert files.read(content, TEXTS, encoding="cp1251")[0]["text"] == "Привет всем"


@pytest.mark.parametrize(
    "content",
    [
        "no\tHi, you\nyes\tWell, bye\n",
        "Y\tText\nno\tHi, you\nyes\tWell, bye\n",
        "Hi, you\nWell, bye\n",
        'text\n"Hi, you"\nWell, bye\n',
        'id,text\n1,"Hi, you"\n2,"Well, bye"\n',
    ],
)
def test_rows_to_predict_need_no_label_or_header(files, content):
    assert files.read(content, TEXTS, labelled=False) == [
        {"text": "Hi, you"},
        {"text": "Well, bye"},
    ]


def test_a_first_row_that_spells_a_column_name_is_still_data(files):
    rows = files.load("spam\tx\nham\tz\nspam\tx\n", label="spam", column_names=("spam", "word"))
    assert [row["spam"] for row in rows] == [1, 0, 1]


def test_a_row_with_no_values_is_predicted(files):
    rows = files.read("city,unit price\nBern,1\n,\n", SCHEMA, labelled=False)
    assert rows == [{"city": "Bern", "unit price": 1.0}, {"city": None, "unit price": None}]


def test_empty_text_in_a_file_of_one_column(files, caplog):
    rows = files.read('""\nhello\n\nbye\n', TEXTS, labelled=False)
    assert [row["text"] for row in rows] == [None, "hello", "bye"]
    assert "skipped blank lines" in caplog.text


def test_options_override_detection(files):
    content = "x y\nnot data\nx y\n1,234 a\n2,500 b\n"
    rows = files.load(content, skip_rows=2, delimiter="space", decimal=",")
    assert rows == [{"x": 1.234, "y": 0}, {"x": 2.5, "y": 1}]


def test_names_that_differ_only_in_case_stay_apart(files):
    assert files.load("T,t,y\n1,2,a\n3,4,b\n")[0] == {"T": 1.0, "t": 2.0, "y": 0}


def test_a_nul_loses_no_rows(files):
    texts = [f"row {n}\0 of, many" if n % 7 else f"row {n}" for n in range(5000)]
    for separator, quoting in ((",", csv.QUOTE_MINIMAL), ("\t", csv.QUOTE_NONE)):
        table = [["no", text.replace("\0", "@")] for text in texts]
        content = save(table, delimiter=separator, quoting=quoting).replace("@", "\0")
        assert [row["text"] for row in files.read(content, TEXTS)] == texts


@pytest.mark.parametrize("line", [3, 300])
def test_a_stray_value_in_an_unnamed_column_is_left_out_with_a_warning(files, caplog, line):
    lines = ["y,x,,", *(f"{'ab'[n % 2]},{n / 4},," for n in range(400))]
    lines[line - 1] += "spilled"
    schema = files.infer("\n".join(lines))
    assert (schema.rows, [column.name for column in schema.columns]) == (400, ["x"])
    assert f"line {line} has a value in a column with no name" in caplog.text


def test_a_short_row_is_called_short(files):
    with pytest.raises(UsageError, match=r"(?s)line 3 has 3 fields, where 4.*too short"):
        files.infer("x;y;;\n1;a;;\n2;b;\n3;a;;\n")


def test_a_table_aligned_with_spaces(files):
    aligned = '   x  name     y\n 1.5  "a  b"   no \n10    c        yes\n'
    assert files.load(aligned, delimiter="space") == [
        {"name": "a  b", "x": 1.5, "y": 0},
        {"name": "c", "x": 10, "y": 1},
    ]
    assert files.load("x z y\n1  no\n5 3 yes\n", delimiter="space")[0]["z"] is None


def test_a_quotation_mark_that_is_never_closed_is_named(files, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**12)
    with pytest.raises(UsageError, match="line 2: a quoted field is not closed"):
        files.read('y,text\nno,"Well, then\n' + 'no,a ""b"" c\n' * 20_000, TEXTS)
