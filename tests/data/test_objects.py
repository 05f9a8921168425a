import pytest

from estkit import UsageError
from estkit.data import Column, Kind, Schema, read_values

SCHEMA = Schema(2, (Column("size", Kind.NUMBER), Column("user.age", Kind.NUMBER)))


def test_a_key_may_change_its_letter_case_from_line_to_line(files):
    rows = [{"size": 1.5, "user": {"age": 2}}, {"Size": 3, "USER": {"Age": 4}}, {" SIZE": 5}]
    expected = [[1.5, 2], [3, 4], [5, None]]
    for found in (files.load(rows, label=None), files.read(rows, SCHEMA, labelled=False)):
        assert [[row["size"], row["user.age"]] for row in found] == expected


def test_keys_that_one_line_has_in_both_cases_stay_apart(files):
    rows = [{"t": 1.5, "T": 2.5}, {"T": 3.5}, {"t": 4.5}]
    assert files.load(rows, label=None) == [{"t": None, "T": None} | row for row in rows]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"size": {"value": 3}}, r"line 2 has 'size.value' \(3\) where the model takes 'size'"),
        ({"user": 40}, r"line 2 has 'user' \(40\) where the model takes 'user.age'"),
    ],
)
def test_a_value_at_the_wrong_depth_is_not_taken_for_missing(files, row, message):
    with pytest.raises(UsageError, match=message):
        files.read([{"user": None}, row], SCHEMA, labelled=False)


def test_half_a_surrogate_pair_is_no_marker_for_a_missing_value(files):
    with pytest.raises(UsageError, match=r"line 1, column 'size'.*is not a number"):
        files.read([{"size": "\ud83d"}], SCHEMA, labelled=False)
    found = read_values(Column("c", Kind.CATEGORY), ["\ud83d", "\ud83d\ude00"])
    assert found.to_pylist() == ["\N{REPLACEMENT CHARACTER}", "\N{GRINNING FACE}"]


@pytest.mark.parametrize(("no", "yes"), [(False, True), ("No", "Yes"), ("n", "y")])
def test_any_word_for_true_is_the_columns_own(files, no, yes):
    schema = files.infer([{"open": yes}, {"open": no}] * 5, label=None)
    own = read_values(schema.columns[0], [no, yes]).to_pylist()
    for pair in [(0, 1), (0.0, 1.0), (False, True), ("NO", "yes"), ("F", "T")]:
        assert read_values(schema.columns[0], pair).to_pylist() == own


def test_other_categories_have_no_synonyms(files):
    schema = files.infer([{"sex": "f"}, {"sex": "m"}, {"sex": None}], label=None)
    assert read_values(schema.columns[0], [0, "no"]).to_pylist() == ["0", "no"]
