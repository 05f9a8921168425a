import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.errors import UsageError
from estkit.formats import streams
from estkit.formats.layout import records


def decoded(files, content):
    return "".join(text for _, text in streams.line_blocks(str(files.write(content)), None))


characters = st.sampled_from("a1,\0éÃ©€°™→❤️😊語яש") | st.characters(
    exclude_categories=["Cs"], exclude_characters="\r\ufeff"
)


@settings(max_examples=300)
@given(st.sampled_from(["", "a,b\n1,"]), st.text(characters, max_size=12))
def test_valid_utf_8_is_never_taken_for_anything_else(shared_files, start, text):
    text = f"{start}{text}\n"
    assert decoded(shared_files, text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(4))
def test_a_block_or_a_sample_may_end_inside_a_character(files, monkeypatch, encoding, shift):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**15)
    ascii_first = "plain words\n" * 2730 if encoding == "utf-8" else "text\n"
    text = ascii_first + "a" * (5 + shift) + "😊 so good 😊😊 to see\n" * 2000
    assert decoded(files, text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "no,café\n",
        "p,y\n£5,a\n£7,b\n",
        "p;y\n5 €;a\n",
        "1,sí\n" * 30,
        "t,y\nété à Noël,a\n“où” ça,b\n",
    ],
)
def test_short_western_files_are_read_with_a_warning(files, caplog, text):
    assert decoded(files, text.encode("cp1252")) == text
    assert "--encoding" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "y,t\nno,こんにちは世界\n".encode("shift_jis"),
        "y,t\nno,今天天气很好\n".encode("gbk"),
        ("id,age,city\n" + "100234,45.25,2024-01-31,Москва\n" * 50).encode("cp1251"),
    ],
)
def test_other_scripts_are_refused(files, content):
    with pytest.raises(UsageError, match=r"line \d.*--encoding"):
        decoded(files, content)


@pytest.mark.parametrize(
    "content",
    [
        ("100234,active customer,Москва,premium plan\n" * 50).encode("cp1251"),
        "y,t\nno,café\n".encode() + b"no,\xff\n",
        "hyvää päivää\n".encode("cp1252"),
    ],
)
def test_what_cannot_be_told_names_the_flag(files, caplog, content):
    try:
        decoded(files, content)
        message = caplog.text
    except UsageError as error:
        message = str(error)
    assert "--encoding" in message


def test_a_long_field_leaves_the_csv_module_as_it_was(files):
    limit = csv.field_size_limit()
    assert len(files.load(f'x,y\n"{"a " * limit}",a\nb c,b\n')) == 2
    assert csv.field_size_limit() == limit


@settings(max_examples=200)
@given(st.text('a ,"\n', max_size=14), st.booleans())
def test_rows_divide_as_the_csv_module_divides_them(text, quoted):
    text += "\n"
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    peer = csv.reader(text.splitlines(keepends=True), quoting=quoting, skipinitialspace=True)
    expected = [(row, peer.line_num) for row in peer]
    assert [(row.cells, row.end) for row in records(text, ",", quoted)] == expected


def test_a_control_code_that_windows_1252_lacks_makes_it_latin_1(files):
    text = "city,remark\nZürich,a fine place to stay\x9d\n"
    assert decoded(files, text.encode("latin-1")) == text


def test_plain_ascii_in_utf_16_needs_a_mark_or_the_flag(files):
    content = "x,y\n1,a\n5,b\n".encode("utf-16-le")
    with pytest.raises(UsageError, match="--encoding"):
        files.load(content)
    assert len(files.load(content, encoding="utf-16-le")) == 2
