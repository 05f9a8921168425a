import numpy as np
import pandas as pd

from estkit import pipeline
from estkit.data import Schema
from estkit.sklearn import Regressor

VALUES = np.random.default_rng(0).uniform(1, 2, (40, 4))


def test_tuples_name_columns_in_training_and_after(tmp_path):
    names = [("w", ""), ("a", 1), ("a", 2), ("y", "")]
    frame = pd.DataFrame(VALUES, columns=pd.Index(names))
    pipeline.train(
        frame,
        names[3],
        tmp_path,
        model="trees",
        max_steps=1,
        ignore=names[2],
        weight_column=names[0],
    )
    schema = Schema.load(tmp_path / "schema.json")
    assert [column.name for column in schema.features] == ["a.1"]
    assert len(pipeline.predict_table(tmp_path, frame[names[1:2]])) == 40


def test_an_estimator_takes_a_frames_own_names_and_not_their_positions(tmp_path):
    X = pd.DataFrame(VALUES[:, :3], columns=[7, 0, 1])
    model = Regressor(model="trees", max_steps=1, ignore=[0], weight_column=7, model_dir=tmp_path)
    schema = Schema.load(model.fit(X, VALUES[:, 3]).model_dir_ / "schema.json")
    assert ([column.name for column in schema.features], schema.weight_column) == (["x2"], "x0")
