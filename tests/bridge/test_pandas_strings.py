import pandas as pd
import pytest
import tensorflow as tf


@pytest.mark.parametrize("dtype", [None, "string", object])
def test_pandas_input_fn_reads_strings_in_columns_labels_and_the_index(dtype):
    index = pd.Index(["first", "second"], dtype=dtype)
    table = pd.DataFrame({"word": pd.Series(["a", "é"], index, dtype), "size": [1, 2]})
    before = table.dtypes.to_dict()
    input_fn = tf.compat.v1.estimator.inputs.pandas_input_fn(table, table.word, shuffle=False)
    with tf.Graph().as_default():
        batch = input_fn()
        with tf.compat.v1.train.MonitoredSession() as session:
            features, labels = session.run(batch)
    assert features["word"].tolist() == labels.tolist() == [b"a", "é".encode()]
    assert features["size"].tolist() == [1, 2]
    assert table.dtypes.to_dict() == before
