"""Predictor, on exports that hand their inputs back."""

import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estkit import Predictor, UsageError
from tests.serve.serving import serving

v1 = tf.compat.v1
INPUTS = {
    "unit price (€)": (tf.float32, [None]),
    "count": (tf.int32, [None, 1]),
    "city": (tf.string, [None]),
    "words": (tf.string, [None, None]),
    "points": (tf.float32, [None, None, 2]),
    "tags": (tf.string, None),
}


def save(path, outputs_fn, specs=INPUTS):
    with v1.Session(graph=tf.Graph()) as session:
        inputs = {name: v1.placeholder(*spec) for name, spec in specs.items()}
        signature = v1.saved_model.predict_signature_def(inputs, outputs_fn(inputs))
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save()
    return path


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    def outputs(inputs):
        return {**{name: tf.identity(x) for name, x in inputs.items()}, "fed": inputs["city"]}

    return Predictor(save(tmp_path_factory.mktemp("echo") / "1", outputs).parent)


def test_plain_values_come_back_as_they_were_given(echo):
    rows = [
        {"unit price (€)": 2, "count": 3.0, "city": "Åre", "points": np.ones((2, 2)), "label": 1},
        {"count": [np.int64(4)], "words": ("a", None, "b"), "points": [[1, None]], "tags": "t"},
        {"city": None, "words": ["c"], "tags": ["u", "v"]},
    ]
    found = echo.predict(iter(rows))
    columns = {key: [row[key] for row in found] for key in found[0]}
    nan = np.nan
    np.testing.assert_array_equal(columns.pop("unit price (€)"), [2, nan, nan])
    np.testing.assert_equal(columns.pop("points"), [[[1, 1], [1, 1]], [[1, nan]], []])
    assert columns == {
        "count": [[3], [4], [-1]],
        "city": ["Åre", "", ""],
        "fed": ["Åre", "", ""],
        "words": [[], ["a", "", "b"], ["c"]],
        "tags": [[], ["t"], ["u", "v"]],
    }
    assert type(found[0]["unit price (€)"]) is float
    assert echo.predict([]) == []


def test_a_frames_numbered_columns_are_keys_too(tmp_path):
    specs = {"0": (tf.float32, [None])}
    predictor = Predictor(save(tmp_path / "1", lambda inputs: {"twice": 2 * inputs["0"]}, specs))
    assert predictor.predict([{0: 1.5}, {"0": 2}]) == [{"twice": 3}, {"twice": 4}]


def test_a_model_that_masks_nothing_sees_no_padding(tmp_path):
    def outputs(inputs):
        return {"sum": tf.reduce_sum(inputs["user.ids"], 1), "ids": tf.identity(inputs["user.ids"])}

    export = save(tmp_path / "1", outputs, {"user.ids": (tf.int64, [None, None])})
    lists = [[], [5], [1, 2, 3], [7]]
    rows = [{"user": {"ids": ids}} for ids in lists]
    expected = [{"ids": ids, "sum": sum(ids)} for ids in lists]
    assert Predictor(export).predict(rows) == expected
    with serving(export) as client:
        assert client.predict(*rows) == expected
        assert client.predict(rows[0]) == expected[:1]


def test_another_programs_schema_is_passed_over_and_a_damaged_one_is_not(tmp_path):
    export = save(tmp_path / "1", lambda inputs: {"y": -inputs["x"]}, {"x": (tf.float32, [None])})
    (export / "assets.extra").mkdir()
    (path := export / "assets.extra/schema.json").write_text('{"type": "object"}')
    assert Predictor(export).schema is None
    for content, message in [
        ('{"format_version": 99}', "Upgrade estkit"),
        ('{"format_version": 2, "ro', "not valid JSON"),
        ('{"format_version": 2, "rows": 1, "columns": []}', "not the schema of its export"),
    ]:
        path.write_text(content)
        with pytest.raises(UsageError, match=message):
            Predictor(export)


def test_a_number_for_a_string_becomes_its_text(echo):
    texts = {3: "3", 4.0: "4", 2.5: "2.5", True: "true", np.float32(0.1): "0.1", np.nan: ""}
    found = echo.predict([{"city": value} for value in texts])
    assert [row["city"] for row in found] == list(texts.values())


@given(st.lists(st.lists(st.text("a é\0\n😀"), max_size=4)))
def test_any_text_survives_the_trip(echo, sentences):
    found = echo.predict([{"words": words} for words in sentences])
    assert [row["words"] for row in found] == sentences


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"count": "3"}, "rows[1500]['count'] is '3', where the model takes a whole number"),
        ({"count": 2.5}, "is 2.5, where the model takes a whole number"),
        ({"count": 2**31}, "from -2147483648 to 2147483647"),
        ({"unit price (€)": "cheap"}, "is 'cheap', where the model takes a number"),
        ({"unit price (€)": 1e39}, "no larger than 3.4e+38"),
        ({"city": ["a", "b"]}, "is ['a', 'b'], where the model takes a string"),
        ({"words": "two words"}, "is 'two words', where the model takes a list"),
        ({"points": [[1, 2, 3]]}, "a list of 2"),
        ({"city": "x", "word": ["a"]}, "rows[1500] has the key 'word' and lacks 'words'"),
        ({"count": 1, "Unit_Price": 2}, "lacks 'unit price (€)'"),
        ({"count": 1, "ctiy": "x"}, "lacks 'city'"),
        ({"city": {"name": "x"}}, "rows[1500] has 'city.name' ('x') where the model takes 'city'"),
        ({"city": "x", "city ": "y"}, "rows[1500] has two values for 'city'"),
        ({"colour": "red"}, "the model takes none of them"),
        ("text", "rows[1500] is 'text', not a dict"),
    ],
)
def test_errors_name_the_row_the_key_and_the_value(echo, row, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        echo.predict([{}] * 1500 + [row])


def test_predict_batch_takes_padded_arrays(echo):
    arrays = {
        "unit price (€)": np.array([0.5, 2])[::-1],
        "count": np.array([[1], [2]]),
        "city": np.array(["Åre", "b"]),
        "words": np.array([["a", ""], ["b", "c"]], object),
        "points": np.zeros((2, 1, 2)),
        "tags": np.array([b"t", b"u"]),
    }
    first, _ = echo.predict_batch(arrays)
    keys = "unit price (€)", "count", "city", "fed", "words", "tags"
    assert [first[key] for key in keys] == [2, [1], "Åre", "Åre", ["a"], "t"]
    for name, array, message in [
        ("count", np.array([[0.5], [1]]), "holds float64"),
        ("count", np.array([[2**40], [1]]), "1099511627776"),
        ("count", np.array([1, 2]), r"has shape \(2,\)"),
        ("city", np.array(["a"]), "equal numbers of rows"),
    ]:
        with pytest.raises(UsageError, match=message):
            echo.predict_batch(arrays | {name: array})


def test_steps_are_cut_to_each_row_and_lists_by_class_are_not(tmp_path):
    def outputs(inputs):
        lengths = tf.strings.length(inputs["words"])
        return {
            "sequence_mask": lengths > 0,
            "lengths": lengths,
            "pairs": tf.stack([lengths, -lengths], -1),
            "all_class_ids": tf.tile([[0, 1]], [tf.shape(lengths)[0], 1]),
        }

    rows = [{"words": ["abc"]}, {"words": ["a", "bc"]}]
    short, full = Predictor(save(tmp_path / "m", outputs)).predict(rows)
    assert short == {
        "sequence_mask": [True],
        "lengths": [3],
        "pairs": [[3, -3]],
        "all_class_ids": [0, 1],
    }
    assert full["lengths"] == [1, 2]
    chosen = Predictor(tmp_path / "m", outputs=["lengths"])
    assert chosen.predict(rows) == [{"lengths": [3]}, {"lengths": [1, 2]}]
    with pytest.raises(UsageError, match="Did you mean 'lengths'"):
        Predictor(tmp_path / "m", outputs=["length"])
