import numpy as np
import pytest
import tensorflow as tf

from estkit import layers
from estkit.bridge import column_types
from tests.layers import graphs

v1 = tf.compat.v1
fc = tf.feature_column

WORDS = [["a", "b", "a"], [], ["zzz"], ["c", "zzz"]]
IDS = [[0, 3, 3], [], [2], [1, 0]]
WEIGHTS = [[0.5, 2.0, 1.5], [], [3.0], [-1.0, 4.0]]


def counting(shape, dtype=None, partition_info=None):
    """An initializer whose every row differs, whole or in shards."""
    first = partition_info.var_offset[0] * shape[1] if partition_info else 0
    return np.sin(first + np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def table(rows, width):
    return counting([rows, width])


def features_in(form):
    return {
        "words": graphs.three_forms(WORDS, "", tf.string)[form],
        "ids": graphs.three_forms(IDS, -1, tf.int64)[form],
        "weights": graphs.three_forms(WEIGHTS, np.nan, tf.float32)[form],
        "word": tf.constant(["b", "", "zzz", "a"]),
        "id": tf.constant([3, -1, 0, 9], tf.int32),
        "one": tf.constant([["c"], ["a"], [""], ["a"]]),
        "x": tf.constant([0.5, -2.0, 1.0, 7.0]),
        "pair": tf.constant([[1, 2], [3, 4], [5, 6], [7, 8]]),
    }


@pytest.fixture
def categorical_columns(tmp_path):
    (tmp_path / "vocabulary").write_text("a\nb\nc\n")
    vocabulary = fc.categorical_column_with_vocabulary_list
    ids = fc.categorical_column_with_identity("ids", 4)
    buckets = fc.bucketized_column(fc.numeric_column("pair", 2), [2, 5.5])
    return [
        ids,
        buckets,
        vocabulary("words", ["a", "b", "c"]),
        vocabulary("word", ["a", "b"]),
        vocabulary("word", ["a", "b"], num_oov_buckets=2),
        vocabulary("one", ["a", "b"], default_value=1),
        vocabulary("ids", [3, 1]),
        fc.categorical_column_with_vocabulary_file("words", str(tmp_path / "vocabulary")),
        fc.categorical_column_with_hash_bucket("words", 5),
        fc.categorical_column_with_hash_bucket("ids", 5, tf.int64),
        fc.categorical_column_with_identity("id", 4, default_value=2),
        fc.weighted_categorical_column(ids, "weights"),
        fc.crossed_column(["words", "ids"], 7),
        fc.crossed_column([buckets, vocabulary("word", ["a"]), "words"], 7, hash_key=5),
    ]


def test_every_column_in_every_form_matches_the_stock_layer(categorical_columns):
    columns = [
        fc.numeric_column("x", normalizer_fn=lambda x: x * 2 + 1),
        fc.numeric_column("pair", [2, 1]),
        categorical_columns[1],
        *map(fc.indicator_column, categorical_columns),
        fc.embedding_column(categorical_columns[0], 3, initializer=counting, max_norm=0.5),
    ]
    for number, column in enumerate(categorical_columns):
        combiners = ["sum", "mean", "sqrtn"]
        for combiner in combiners if "weighted" in column.name else [combiners[number % 3]]:
            columns.append(fc.embedding_column(column, 2, combiner, initializer=counting))
    forms = {form: features_in(form) for form in ("sparse", "ragged", "padded")}
    cases = [
        [v1.feature_column.input_layer(forms["sparse"], [column])]
        + [layers.input_layer(forms[form], [column], f"{form}{number}") for form in forms]
        for number, column in enumerate(columns)
    ]
    for column, (stock, *ours) in zip(columns, graphs.run(cases), strict=True):
        for values in ours:
            np.testing.assert_allclose(values, stock, atol=1e-6, err_msg=column.name)


def test_the_linear_model_is_a_sum_of_weights():
    ids = fc.categorical_column_with_identity("ids", 4)
    columns = [fc.weighted_categorical_column(ids, "weights"), fc.numeric_column("x")]
    features = features_in("padded")
    logits = layers.linear_model(features, columns, 2)
    with graphs.session() as session:
        assert not session.run(logits).any()
        found = graphs.randomize(session)
        rows = found["linear_model/ids_weighted_by_weights/weights"]
        expected = [np.float32(w) @ rows[i] for i, w in zip(IDS, WEIGHTS, strict=True)]
        expected += session.run(features["x"])[:, None] * found["linear_model/x/weights"]
        expected += found["linear_model/bias_weights"]
        np.testing.assert_allclose(session.run(logits), expected, atol=1e-6)


def test_a_linear_sequence_column_counts_per_row_or_per_step():
    features, lengths = {"ids": tf.constant([[1, 2, 99], [0, 99, 99]])}, tf.constant([2, 1])
    columns = [fc.sequence_categorical_column_with_identity("ids", 3)]
    with v1.variable_scope("", reuse=v1.AUTO_REUSE):
        whole = layers.linear_model(features, columns, 1, lengths=lengths)
        steps = layers.linear_model(features, columns, 1, lengths=lengths, steps=4)
    with graphs.session() as session:
        w, bias = (value.ravel() for value in graphs.randomize(session).values())
        whole, steps = session.run([whole, steps])
    np.testing.assert_allclose(whole[:, 0] - bias, [w[1] + w[2], w[0]], atol=1e-6)
    np.testing.assert_allclose(
        steps[..., 0] - bias, [[w[1], w[2], 0, 0], [w[0], 0, 0, 0]], atol=1e-6
    )


@pytest.mark.parametrize("shards", [None, 3])
def test_a_table_is_read_and_updated_only_at_the_real_ids(shards):
    column = fc.embedding_column(fc.categorical_column_with_identity("ids", 10), 2, "sum", counting)
    with v1.variable_scope("", partitioner=shards and v1.fixed_size_partitioner(shards)):
        ids = v1.placeholder(tf.int64, [None, None])
        values = layers.input_layer({"ids": ids}, [column])
    gradients = tf.gradients(values, v1.trainable_variables())
    options, ran = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with v1.Session() as session:  # With the graph optimizer, which can bring a dense read back.
        session.run(v1.global_variables_initializer())
        values, gradients = session.run([values, gradients], {ids: [[9, -1], [4, 5]]}, options, ran)
    ops = {node.op for graph in ran.partition_graphs for node in graph.node}
    assert "ResourceGather" in ops
    assert "ReadVariableOp" not in ops
    np.testing.assert_allclose(values, [table(10, 2)[9], table(10, 2)[4:6].sum(0)], atol=1e-6)
    assert sum(len(gradient.indices) for gradient in gradients) == 3


@pytest.mark.parametrize("form", ["padded", "sparse"])
def test_a_tables_gradient_adds_up_repeated_ids(form):
    column = fc.embedding_column(fc.categorical_column_with_identity("ids", 5), 1, "mean")
    ids = graphs.three_forms([[0, 3, 3], [], [3, 1], []], -1, tf.int64)[form]
    values = layers.input_layer({"ids": ids}, [column])
    (gradient,) = tf.gradients(
        values, v1.trainable_variables(), tf.constant([[3.0], [7], [10], [7]])
    )
    assert graphs.run(tf.convert_to_tensor(gradient)).ravel() == pytest.approx([1, 5, 0, 7, 0])


@pytest.mark.parametrize(
    "share", [fc.shared_embeddings, v1.feature_column.shared_embedding_columns]
)
def test_a_shared_table_is_one_variable_across_layers(share):
    plain = fc.categorical_column_with_identity("a", 3)
    sequence = fc.sequence_categorical_column_with_identity("b", 3)
    first, second = share([plain, sequence], 2, initializer=counting)
    features = {"a": tf.constant([2]), "b": tf.constant([[2, 0]])}
    row, (steps, _) = graphs.run(
        [layers.input_layer(features, [first]), layers.sequence_input_layer(features, [second])]
    )
    assert [v.op.name for v in v1.global_variables()] == ["a_b_shared_embedding"]
    np.testing.assert_allclose(row, table(3, 2)[[2]])
    np.testing.assert_allclose(steps[0], table(3, 2)[[2, 0]])


def test_a_frozen_table_loads_from_a_checkpoint(tmp_path):
    path = str(tmp_path / "vectors")
    save = tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["t"], shape_and_slices=[""], tensors=[table(3, 2)]
    )
    graphs.run(save)
    ids = fc.categorical_column_with_identity("a", 3)
    column = fc.embedding_column(ids, 2, "sum", None, path, "t", trainable=False)
    np.testing.assert_allclose(graphs.run(layers.input_layer({"a": [1]}, column)), table(3, 2)[[1]])
    assert not v1.trainable_variables()


def test_a_column_of_another_class_computes_itself():
    class Scaled(column_types.Dense):
        name, variable_shape = "scaled", tf.TensorShape([1])
        parents = parse_example_spec = transform_feature = _is_v2_column = None

        def create_state(self, state):
            state.create_variable(self, "scale", [], initializer=v1.constant_initializer(3))

        def get_dense_tensor(self, cache, state):
            return cache.get("x", state) * state.get_variable(self, "scale")

    assert graphs.run(layers.input_layer({"x": [1.0, 2.0]}, [Scaled()])).tolist() == [[3], [6]]


def test_a_missing_number_takes_the_default_before_it_is_normalised():
    column = fc.numeric_column("x", 2, default_value=[5, 7], normalizer_fn=lambda x: x * 2)
    values = layers.input_layer({"x": [[np.nan, 1.0], [2.0, np.nan]]}, [column])
    assert graphs.run(values).tolist() == [[10, 2], [4, 14]]


@pytest.mark.parametrize("form", ["ragged", "sparse", "padded"])
def test_sequence_columns_match_numpy(form):
    numbers = [[[1, 2], [0, 0], [-1, 6]], [], [[0, 0]], [[7, np.nan], [9, 10]]]
    grams = [[[0, 1], [-1, -1], [2, -1]], [], [[3, 3]], [[1, -1], [-1, 0]]]
    features = features_in(form) | {
        "numbers": graphs.three_forms(numbers, np.nan, tf.float32, (2,))[form],
        "grams": graphs.three_forms(grams, -1, tf.int32, (2,))[form],
    }
    words = fc.sequence_categorical_column_with_vocabulary_list("words", ["a", "b", "c"])
    columns = [
        fc.embedding_column(
            fc.sequence_categorical_column_with_identity("grams", 4), 2, initializer=counting
        ),
        fc.sequence_numeric_column("numbers", 2, default_value=8, normalizer_fn=lambda x: x + 1),
        fc.indicator_column(words),
    ]
    values, lengths = graphs.run(layers.sequence_input_layer(features, columns))
    expected = np.zeros([4, 3, 7])
    for row, steps in enumerate(WORDS):
        for t, word in enumerate(steps):
            ids = [i for i in grams[row][t] if i >= 0]
            expected[row, t, :2] = table(4, 2)[ids].mean(0) if ids else 0
            expected[row, t, 2:4] = np.nan_to_num(np.add(numbers[row][t], 1), nan=8)
            expected[row, t, 4:] = [word == known for known in "abc"]
    assert lengths.tolist() == [3, 0, 1, 2]
    np.testing.assert_allclose(values, expected, atol=1e-6)


def test_steps_laid_end_to_end_and_a_normalizer_for_sparse_tensors_work_as_in_the_stock_layer():
    column = fc.sequence_numeric_column("x", 2, normalizer_fn=lambda x: x.with_values(x.values * 2))
    for form, x in graphs.three_forms([[1, 2, 3, 4], [5, 6]], np.nan, tf.float32).items():
        values, lengths = graphs.run(layers.sequence_input_layer({"x": x}, [column], name=form))
        assert values.tolist() == [[[2, 4], [6, 8]], [[10, 12], [0, 0]]]
        assert lengths.tolist() == [2, 1]


def test_sequences_of_unequal_length_get_an_error_that_names_both():
    features = {"pitch": tf.ragged.constant([[1.0, 2.0]]), "volume": tf.constant([[1.0, np.nan]])}
    columns = map(fc.sequence_numeric_column, features)
    with pytest.raises(tf.errors.InvalidArgumentError, match="`pitch` and `volume` have unequal"):
        graphs.run(layers.sequence_input_layer(features, columns))


def test_a_length_beyond_the_data_is_an_error():
    column = fc.sequence_numeric_column("x")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[3\].*number of steps.*\[2\]"):
        graphs.run(layers.sequence_input_layer({"x": [[1.0, 2.0]]}, [column], [3]))


def test_an_id_out_of_range_is_an_error_in_an_indicator():
    column = fc.indicator_column(fc.categorical_column_with_identity("a", 3))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`a` holds the id.*7.*num_buckets"):
        graphs.run(layers.input_layer({"a": [1, 7]}, [column]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([], "empty"),
        (["x"], "not a feature column"),
        ([fc.numeric_column("x")] * 2, "More than one.*'x'"),
        ([fc.numeric_column("wrod")], "Did you mean 'word'"),
        ([fc.numeric_column("word")], "holds strings"),
        ([fc.numeric_column("pair")], r"shape=\(2,\)"),
        ([fc.numeric_column("weights")], "needs a dense feature"),
        ([fc.sequence_numeric_column("x")], "sequence_feature_columns"),
        ([fc.categorical_column_with_identity("id", 3)], "Wrap it"),
        ([fc.indicator_column(fc.categorical_column_with_identity("x", 3))], "takes integers"),
    ],
)
def test_a_column_that_does_not_fit_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        layers.input_layer(features_in("sparse"), columns)


def test_padding_that_a_sparse_feature_holds_is_missing_too(categorical_columns):
    dense = features_in("padded")
    explicit = dict(dense)
    for key in ("words", "ids", "weights", "word", "id", "one"):
        rows = tf.reshape(dense[key], [4, -1])
        explicit[key] = tf.RaggedTensor.from_tensor(rows).to_sparse()  # It keeps every element.
    cases = [
        [
            layers.input_layer(features, [fc.indicator_column(column)], f"layer{number}")
            for features in (explicit, dense)
        ]
        for number, column in enumerate(categorical_columns)
    ]
    for column, (got, expected) in zip(categorical_columns, graphs.run(cases), strict=True):
        np.testing.assert_array_equal(got, expected, err_msg=column.name)


@pytest.mark.parametrize("form", ["sparse", "ragged"])
def test_a_row_ends_at_its_last_value_though_it_holds_padding(form):
    rows = {"a": [["x", "", "y", ""], [""]], "b": [["x", "", "", "y"], [""]]}
    features = {key: graphs.three_forms(rows[key], "", tf.string)[form] for key in rows}
    a, b = (
        fc.indicator_column(fc.sequence_categorical_column_with_hash_bucket(key, 3)) for key in rows
    )
    lengths = [layers.sequence_input_layer(features, columns)[1] for columns in ([a], [a, b])]
    assert np.array(graphs.run(lengths)).tolist() == [[3, 0], [4, 0]]
