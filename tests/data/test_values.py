import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import Column, Kind, Label, Schema, Task
from estkit.errors import UsageError


def read(files, kind, values, **options):
    schema = Schema(1, (Column("x", kind),))
    path = files.columns(x=values)
    return [row["x"] for row in files.read(path, schema, labelled=False, **options)]


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1),
    st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
)
def test_numbers_survive_any_marks(shared_files, cents, marks):
    table = str.maketrans({".": marks[0], ",": marks[1:]})
    written = [f"{each / 100:,.2f}".translate(table) for each in cents]
    assert read(shared_files, Kind.NUMBER, written) == [each / 100 for each in cents]


def test_ornaments_and_missing_numbers(files):
    written = ["+1e3", "\u22122", "3-", "(4.5)", "5 €", "-$6", "7%", ".5", "-", "n/a", "None"]
    expected = [1000, -2, -3, -4.5, 5, -6, 7, 0.5, None, None, None]
    assert read(files, Kind.NUMBER, written) == expected


def test_an_ambiguous_comma_is_settled_by_another_column_or_the_flag(files):
    assert files.load("a;b\n1,234;0,5\n2,500;1\n", label=None)[0]["a"] == 1.234
    assert files.load("a;b\n1,234;0.5\n2,500;1\n", label=None)[0]["a"] == 1234
    assert files.load("a;b\n1.234;0,5\n2.500;1\n", label=None)[0]["a"] == 1234
    with pytest.raises(UsageError, match=r"line 2, column 'a': '1,234'.*--decimal"):
        files.load("a;b\n1,234;5\n2,500;1\n", label=None)
    assert read(files, Kind.NUMBER, ["1,234"], decimal=".") == [1234]


@given(
    st.lists(st.datetimes(datetime.datetime(1000, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(
        [
            ("%Y-%m-%d %H:%M:%S", None),
            ("%Y/%m/%d %H:%M:%S", None),
            ("%d.%m.%Y %H:%M:%S", None),
            ("%a, %d %b %Y %H:%M:%S", None),
            ("%B %d, %Y %I:%M:%S %p", None),
            ("%d/%m/%Y %H:%M:%S", "dmy"),
            ("%m-%d-%Y %I:%M:%S %p", "mdy"),
        ]
    ),
)
def test_dates_survive_any_form(shared_files, moments, form):
    written = [moment.strftime(form[0]) for moment in moments]
    expected = [moment.isoformat(timespec="seconds") for moment in moments]
    assert read(shared_files, Kind.DATE, written, date_order=form[1]) == expected


def test_the_order_of_day_and_month_is_never_guessed(files):
    with pytest.raises(UsageError, match=r"line 2, column 'd': '01/02/2024'.*--date_order"):
        files.infer("d,y\n01/02/2024,a\n03/04/2024,b\n")
    schema = files.infer("d,y\n01/02/24,a\n3/25/1999,b\n")
    assert files.read("d\n01/02/24\n", schema, labelled=False) == [{"d": "2024-01-02T00:00:00"}]
    other_file = files.read("d\n01/02/2024\n25/03/2024\n", schema, labelled=False)
    assert other_file[0] == {"d": "2024-02-01T00:00:00"}


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (Kind.NUMBER, ["1", "ten"], "'ten' is not a number"),
        (Kind.NUMBER, ["1", "-inf"], "'-inf' is infinite"),
        (Kind.NUMBER, [1, 1e300], "beyond"),
        (Kind.NUMBER, [None, [1]], "is a list"),
        (Kind.DATE, ["2024-02-29", "2023-02-29"], "'2023-02-29' is not a date"),
        (Kind.DATE, ["13/01/2024", "01/13/2024"], "not a date in the order dmy"),
        (Kind.NUMERIC_SEQUENCE, [[1, 2, 3], [4, "x"]], "'x' is not a number"),
        (Kind.NUMERIC_SEQUENCE, [[[1], [2]], [[3, 4]]], "not a step of 1 numbers"),
        (Kind.TOKENS, ['["a"]', '["b"', '["c"]'], "is not a list"),
    ],
)
def test_a_bad_value_is_named_with_its_line(files, kind, values, message):
    with pytest.raises(UsageError, match=f"line 2, column 'x': .*{message}"):
        read(files, kind, values)


def test_lists_in_cells(files):
    assert read(files, Kind.TOKENS, ['["a b", "?"]', "['c']", ""]) == [["a b", "?"], ["c"], []]
    assert read(files, Kind.TOKENS, ["[sic] a  b", ""]) == [["[sic]", "a", "b"], []]
    assert read(files, Kind.NUMERIC_SEQUENCE, ["1 2.5", "NA"]) == [[1, 2.5], []]


def test_categories(files):
    written = [" TRUE ", "False", "007", "None", "?", ""]
    assert read(files, Kind.CATEGORY, written) == ["true", "false", "007", "None", None, None]


def labels(files, label, values, **options):
    schema = Schema(1, (Column("x", Kind.TOKENS),), label)
    path = files.columns(x=["a b"] * len(values), y=values)
    return [row["y"] for row in files.read(path, schema, **options)]


def test_labels_match_across_formats(files):
    assert labels(files, Label("y", Task.BINARY, ("0", "1")), ["1.0", 0, "1"]) == [1, 0, 1]
    assert labels(files, Label("y", Task.BINARY, ("False", "True")), [True, False]) == [1, 0]
    assert labels(files, Label("y", Task.BINARY, ("1.1", "1.10")), ["1.10", "1.1"]) == [1, 0]
    assert labels(files, Label("y", Task.BINARY, ("EU", "NA")), ["NA"]) == [1]
    several = Label("y", Task.MULTILABEL, ("a", "b c"))
    assert labels(files, several, ["b c, a", "", "a|b c"]) == [[1, 0], [], [0, 1]]
    assert labels(files, several, ["a+b c"], label_separator="+") == [[0, 1]]


def test_each_token_needs_one_known_tag(files):
    tags = Label("y", Task.TAGGING, (",", "N"), aligned_with="x")
    assert labels(files, tags, ["N ,"]) == [[1, 0]]
    with pytest.raises(UsageError, match=r"line 2.*1 tags for the 2 steps of 'x'"):
        labels(files, tags, [["N", "N"], ["N"]])
    with pytest.raises(UsageError, match=r"line 2.*unknown label 'V'"):
        labels(files, tags, [["N", "N"], ["V", "N"]])


@pytest.mark.parametrize(
    ("written", "ending"),
    [
        ("2019-03-02 14:26:28 PST", "-08:00"),
        ("2019-03-02 14:26:28 +0100 CET", "+01:00"),
        ("2019-03-02T14:26:28+01:00[Europe/Paris]", "+01:00"),
        ("2019-03-02T14:26:28.000Z[UTC]", "+00:00"),
        ("2019-03-02 14:26:28,0250 GMT+530", ".025+05:30"),
        ("Sat Mar 02 14:26:28 +0000 2019", "+00:00"),
        ("Sat Mar  2 14:26:28 2019", ""),
        ("02/Mar/2019:14:26:28 -0700", "-07:00"),
        ("02.03.19 2:26:28 PM EST", "-05:00"),
    ],
)
def test_times_as_logs_and_services_write_them(files, written, ending):
    found = read(files, Kind.DATE, [written, "0000-00-00 00:00:00"])
    assert found == [f"2019-03-02T14:26:28{ending}", None]


@given(st.lists(st.text("ab '\"\\,]é", min_size=1).map(str.strip).filter(bool), max_size=30))
def test_tokens_as_python_and_numpy_print_them(shared_files, tokens):
    written = [str(tokens), str(np.array(tokens)), str(list(np.array(tokens)))]
    assert read(shared_files, Kind.TOKENS, written) == [tokens] * 3


@given(st.lists(st.integers(-999, 999).map(lambda n: n / 8) | st.just(np.nan), max_size=30))
def test_numbers_as_python_and_numpy_print_them(shared_files, numbers):
    array = np.array(numbers)
    printed = [numbers, array, list(array), array[:, None], list(array[:, None].astype("f4"))]
    for each in printed:
        np.testing.assert_equal(read(shared_files, Kind.NUMERIC_SEQUENCE, [str(each)]), [numbers])


@pytest.mark.parametrize(
    ("written", "message"), [(str(np.arange(2000)), "cut short"), ("[1,5 2,5]", "not a list")]
)
def test_a_list_that_cannot_be_trusted_is_refused(files, written, message):
    with pytest.raises(UsageError, match=message):
        read(files, Kind.NUMERIC_SEQUENCE, ["[1]", "[2]", written])


@given(st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)))
def test_a_month_or_a_quarter_is_its_first_day(shared_files, day):
    forms = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B, %Y", "%b-%Y", "%Y %b", "%YM%m", "%Y年%m月"]
    written = [day.strftime(form) for form in forms]
    assert set(read(shared_files, Kind.DATE, written)) == {f"{day:%Y-%m}-01T00:00:00"}
    quarter = (day.month + 2) // 3
    written = [
        day.strftime(form.format(quarter)) for form in ["%YQ{}", "%Y-Q{}", "Q{} %Y", "{}Q%Y"]
    ]
    first = datetime.datetime(day.year, [1, 4, 7, 10][quarter - 1], 1)
    assert set(read(shared_files, Kind.DATE, written)) == {first.isoformat()}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["2021-03", "2010-11"], Kind.DATE),
        (["Mar 2021", "May 2021"], Kind.DATE),
        (["2021Q1", "2021Q4"], Kind.DATE),
        (["2009-10", "2010-11", "2011-12", "2012-13"], Kind.CATEGORY),
        (["4711-03", "4712-04"], Kind.CATEGORY),
    ],
)
def test_months_are_told_from_seasons_and_codes(files, values, kind):
    assert files.infer(files.columns(x=values * 9), label=None).columns[0].kind is kind


def wide(text):
    return "".join(chr(ord(each) - ord("0") + ord("\N{FULLWIDTH DIGIT ZERO}")) for each in text)


def test_full_width_digits(files):
    rows = [{"n": wide(n), "d": wide(d)} for n, d in [("1,234.5", "2024/1/31"), ("-7", "2024-03")]]
    assert files.load(rows, label=None) == [
        {"d": "2024-01-31T00:00:00", "n": 1234.5},
        {"d": "2024-03-01T00:00:00", "n": -7},
    ]
