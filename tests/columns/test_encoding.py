import dataclasses
import datetime
import functools
import zoneinfo

import hypothesis.strategies as st
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings

from estkit.columns.date import graph
from estkit.columns.graph import GraphFunction
from estkit.columns.number.encoder import quantile_edges
from estkit.columns.statistics import Sample
from estkit.columns.text import words
from estkit.data import Column, Kind, Label, Schema, Task
from estkit.errors import UsageError
from estkit.formats.arrays import as_request
from estkit.pipeline import TASKS
from estkit.pipeline.encoding import Encoding, EncodingFitter, pad
from estkit.pipeline.preparation.new_run import choose_family
from estkit.runtime import padding

STRINGS = tf.TensorSpec([None], tf.string)
TOKENS, SERIES = pa.list_(pa.string()), pa.list_(pa.float32())


def fitted(model=None, **columns):
    """Each column is (kind, values)."""
    schema = Schema(
        1,
        tuple(Column(name, kind) for name, (kind, _) in columns.items()),
        Label("y", Task.BINARY, ("no", "yes")),
    )
    batch = pa.record_batch({name: values for name, (_, values) in columns.items()})
    fitter = EncodingFitter(schema)
    fitter.update(batch)
    family = choose_family(model, TASKS["binary"](schema), fitter.sequences)
    return fitter.finish(family.step_inputs(fitter.sequences, named=bool(model)))


def model_features(encoding, **columns):
    def features(tensors):
        return encoding.expand(pad(encoding.encode(tensors), encoding.step_keys), None).features

    return GraphFunction(encoding.specs(), features)(pa.record_batch(columns))


@functools.cache
def date_parts(zone=None):
    return GraphFunction({"day": STRINGS}, lambda tensors: graph.parts(tensors["day"], zone))


@given(st.lists(st.datetimes(), min_size=1))
def test_dates_agree_with_datetime(moments):
    found = date_parts()(pa.record_batch({"day": [m.isoformat() for m in moments]}))
    for moment, (days, _, weekday, hour) in zip(moments, found, strict=True):
        since = moment.replace(second=0, microsecond=0) - datetime.datetime(1970, 1, 1)
        assert days == pytest.approx(since / datetime.timedelta(days=1), abs=1e-6)
        assert weekday == moment.weekday()
        assert hour == pytest.approx(moment.hour + moment.minute / 60, rel=1e-12)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Etc/GMT+11"])
@given(
    st.lists(
        st.datetimes(datetime.datetime(1920, 1, 1), datetime.datetime(2099, 1, 1)), min_size=1
    ),
    st.integers(-12 * 60, 14 * 60),
)
def test_a_date_with_an_offset_is_put_on_the_columns_clock(zone, moments, offset):
    written = datetime.timezone(datetime.timedelta(minutes=offset))
    change = datetime.datetime(2024, 3, 31, 1, tzinfo=datetime.timezone.utc)
    edges = [change.astimezone(written) - datetime.timedelta(minutes=n) for n in (0, 1)]
    moments = [moment.replace(tzinfo=written) for moment in moments] + edges
    found = date_parts(zone)(pa.record_batch({"day": [m.isoformat() for m in moments]}))
    clocks = [m.astimezone(zoneinfo.ZoneInfo(zone)).replace(tzinfo=None) for m in moments]
    naive = date_parts(zone)(pa.record_batch({"day": [m.isoformat() for m in clocks]}))
    np.testing.assert_array_equal(found, naive)


@given(st.dates())
def test_the_day_of_the_year_is_that_of_a_common_year(day):
    days = [day, *(datetime.date(day.year, *each) for each in [(2, 28), (3, 1), (12, 31)])]
    found = date_parts()(pa.record_batch({"day": [f"{each}T00:00:00" for each in days]}))
    first_days = [datetime.date(2023, each.month, 1).timetuple().tm_yday for each in days]
    assert found[:, 1].tolist() == [
        n + each.day - 2 for n, each in zip(first_days, days, strict=True)
    ]


def test_a_date_may_be_missing():
    found = date_parts()(pa.record_batch({"day": ["1970-02-01T00:00:00", None]}))
    np.testing.assert_array_equal(found, [[31, 31, 6, 0], [np.nan] * 4])


def test_numbers_are_standardised_and_placed_between_their_quantiles():
    values = np.random.default_rng(0).lognormal(size=400) + 1e9
    encoding = fitted(x=(Kind.NUMBER, [*values, None]), z=(Kind.NUMBER, [1.0] * 400 + [2.0]))
    probes = np.array([-np.inf, 0, *values[:50], 1e30, np.inf])
    batch = pa.record_batch({"x": [*probes, None], "z": [1.0] * (len(probes) + 1)})
    found = GraphFunction(encoding.specs(), encoding.encode)(batch)

    deviations = np.clip((probes - values.mean()) / values.std(), -6, 6)
    np.testing.assert_allclose(found["numbers"][:, 0], [*deviations, 0], atol=1e-5)
    np.testing.assert_array_equal(found["numbers"][:, 2], [0] * len(probes) + [1])
    edges = encoding.encoders[0].edges[0]
    positions = np.interp([*probes, np.median(values)], edges, np.arange(len(edges)))
    np.testing.assert_allclose(found["positions"][:, 0], positions, atol=1e-5)


def test_a_dominant_value_does_not_use_up_the_quantiles():
    values = np.concatenate([np.zeros(9000), np.arange(1.0, 102)])
    np.testing.assert_array_equal(quantile_edges(values, 5), [0, 1, 26, 51, 76, 101])


def test_a_sample_covers_a_sorted_stream_evenly():
    sample = Sample(width=1000)
    for start in range(0, 50_000, 2500):
        sample.add(np.broadcast_to(np.arange(start, start + 2500.0)[:, None], (2500, 1000)))
    counts, _ = np.histogram(sample.rows()[:, 0], bins=5, range=(0, 50_000))
    np.testing.assert_allclose(counts, 1000, rtol=0.12)


def test_categories_are_one_hot_with_missing_as_a_value_and_unseen_as_zeros():
    a, b = ["x", "x", None] * 2, ["x", "true", "true"] * 2
    encoding = fitted(a=(Kind.CATEGORY, a), b=(Kind.CATEGORY, b))
    found = model_features(encoding, a=["x", None, "new"], b=["new", "true", "x"])["one_hot"]
    np.testing.assert_array_equal(found, [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])


@given(
    st.lists(st.lists(st.sampled_from(["ann", "Ann", "anna", "bo", "cy"]), max_size=4), min_size=1)
)
@settings(max_examples=10)
def test_a_vocabulary_has_what_two_rows_hold(rows):
    firsts = [row[0] if row else "none" for row in rows]
    categories, tokens, text = fitted(
        a=(Kind.CATEGORY, firsts),
        b=(Kind.TOKENS, pa.array(rows, TOKENS)),
        c=(Kind.TEXT, list(map(" ".join, rows))),
    ).encoders

    def repeated(sets):
        return {each for one in sets for each in one if sum(each in other for other in sets) > 1}

    assert set(categories.vocabularies["a"]) - {""} == repeated([{each} for each in firsts])
    lower = [set(map(str.lower, row)) for row in rows]
    starts = repeated([{f"<{word[:n]:{n}}" for word in row for n in (2, 3, 4)} for row in lower])
    for encoder in (tokens, text):
        assert set(encoder.words) == repeated(lower)
        assert {piece for piece in encoder.pieces if piece[0] == "<"} == starts


def test_a_category_in_another_letter_case_is_the_commonest_that_was_seen():
    seen = ["Zürich"] * 5 + ["us"] * 4 + ["US"] * 3 + ["iPhone"] * 2
    (encoder,) = fitted(c=(Kind.CATEGORY, seen)).encoders
    batch = pa.record_batch({"c": ["ZÜRICH", "zürich", "us", "US", "Us", "IpHONE", "Zurich"]})

    def ids(encoder):
        return GraphFunction(encoder.specs(), encoder.encode)(batch)["categories"][:, 0].tolist()

    assert ids(encoder) == [0, 0, 1, 2, 1, 3, -1]
    assert ids(dataclasses.replace(encoder, any_case=False)) == [-1, -1, 1, 2, -1, -1, -1]


def test_a_padded_code_is_found_without_its_zeros_unless_they_tell_codes_apart():
    zips, mixed = ["00123", "00123", "10001"] * 2, ["01", "01", "001"] * 2
    encoding = fitted(a=(Kind.CATEGORY, zips), b=(Kind.CATEGORY, mixed))
    found = model_features(encoding, a=["00123", "123", "10001"], b=["01", "1", "001"])["one_hot"]
    np.testing.assert_array_equal(found, [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1]])


def test_a_row_longer_than_a_flat_layout_is_refused():
    encoding = fitted("dnn", v=(Kind.NUMERIC_SEQUENCE, pa.array([[1, 2], [3, 5]], SERIES)))
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"`v` has\] \[3\] \[steps, and all had 2"
    ):
        model_features(encoding, v=pa.array([[1, 2, 3]], SERIES))


def test_text_is_split_at_spaces_symbols_and_unspaced_characters():
    split = GraphFunction({"t": STRINGS}, lambda tensors: words.split_text(tensors["t"]))
    rows = split(pa.record_batch({"t": ["Don't\u00a0pay £5!", None, "日本 café\n"]})).to_list()
    assert [[word.decode() for word in row] for row in rows] == [
        ["Don", "'", "t", "pay", "£", "5", "!"],
        [],
        ["日", "本", "café"],
    ]


def test_an_unknown_word_keeps_its_known_pieces():
    encoding = fitted(t=(Kind.TEXT, ["walked Émile", "Walked Émile"]))
    (encoder,) = encoding.encoders
    found = model_features(encoding, t=["ÉMILE talked", ""])
    assert encoder.words == ["walked", "émile"]
    np.testing.assert_array_equal(found["sequence_0_words"], [[1, 2], [-1, -1]])
    pieces = {encoder.pieces[i] for i in found["sequence_0_pieces"][0, 1] if i >= 0}
    assert {"d>", "ed>", "ked>"} <= pieces
    assert not any(piece.startswith("<") for piece in pieces)


def test_marks_that_do_not_show_are_no_part_of_a_word():
    texts = ["\u2764\ufe0fgood \u0130yi", "go\xadod\u200biyi \u2764"]
    assert fitted(t=(Kind.TEXT, texts)).encoders[0].words == ["good", "iyi", "\u2764"]


def test_numbers_in_lists_keep_their_digits_until_they_are_centred():
    rows = pa.array([[1.7e12 + 1, 1.7e12 + 3], [1.7e12 + 2]], pa.list_(pa.float64()))
    found = model_features(fitted(s=(Kind.NUMERIC_SEQUENCE, rows)), s=rows)["sequence_0"]
    np.testing.assert_allclose(found[..., 0] * np.std([1, 2, 3]), [[-1, 1], [0, 0]], atol=1e-6)
    ordinary = fitted(s=(Kind.NUMERIC_SEQUENCE, pa.array([[1, 3], [2]], SERIES)))
    assert ordinary.specs()["s"].dtype == tf.float32


def test_a_text_past_the_limit_is_cut_with_a_warning(caplog):
    texts = ["a " * (words.MAX_WORDS + 5), "b"]
    found = model_features(fitted(t=(Kind.TEXT, texts)), t=texts)
    assert (found["sequence_0_words"] >= 0).sum(axis=1).tolist() == [words.MAX_WORDS, 1]
    assert "1 texts in 't' are longer than" in caplog.text


def test_the_rnn_reads_the_longest_sequence_and_those_in_step_with_it():
    columns = {
        "a": (Kind.TOKENS, pa.array([["x", "y", "z"], ["x"]], TOKENS)),
        "b": (Kind.NUMERIC_SEQUENCE, pa.array([[1, 2, 3], [4]], SERIES)),
        "c": (Kind.TOKENS, pa.array([["x"], ["x", "y"]], TOKENS)),
        "vector": (Kind.NUMERIC_SEQUENCE, pa.array([[1] * 9, [2] * 9], SERIES)),
    }
    assert fitted(**columns).step_keys == ["sequence_0", "sequence_1"]
    assert fitted("rnn", **columns).step_keys == ["sequence_3"]
    assert fitted("dnn", **columns).step_keys == []
    with pytest.raises(UsageError, match="An RNN needs a column"):
        fitted("rnn", x=(Kind.NUMBER, [1.0, 2.0]))


def test_a_summarised_sequence_ignores_padding_and_gaps():
    rows = pa.array([[1, np.nan, 3], [-4], []], SERIES)
    found = model_features(fitted("dnn", s=(Kind.NUMERIC_SEQUENCE, rows)), s=rows)["sequence_0"]
    scale = np.std([1, 3, -4])
    expected = np.array([[2, 1, 1, 3], [-4, 0, -4, -4], [0, 0, 0, 0]]) / scale
    np.testing.assert_allclose(found[:, :4], expected, atol=1e-6)


@functools.cache
def unpadding():
    with tf.Graph().as_default():
        request = tf.compat.v1.placeholder(tf.string, [None, None])
        rows = padding.to_ragged(request)
        return functools.partial(tf.compat.v1.Session().run, rows), request


@given(st.lists(st.lists(st.text("ab", min_size=1), max_size=4), min_size=1))
def test_padding_for_a_request_is_undone(rows):
    run, request = unpadding()
    found = run({request: as_request(pa.array(rows, TOKENS), np.dtype(object), [])})
    assert [[token.decode() for token in row] for row in found.to_list()] == rows


def test_an_encoding_is_stored_whole(tmp_path):
    encoding = fitted(
        n=(Kind.NUMBER, [0.1, None]),
        d=(Kind.DATE, ["2024-02-29T10:00:00", None]),
        c=(Kind.CATEGORY, ["é", None]),
        t=(Kind.TEXT, ["a a", "b"]),
        s=(Kind.NUMERIC_SEQUENCE, pa.array([[1, 2], [3, 4]], SERIES)),
    )
    encoding.save(tmp_path / "encoding.json")
    assert Encoding.load(tmp_path / "encoding.json", Schema(1, encoding.columns)) == encoding
