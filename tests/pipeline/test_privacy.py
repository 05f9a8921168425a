"""What a model directory and its export keep of the rows."""

import numpy as np
import pyarrow as pa

from estkit import pipeline
from estkit.pipeline.store.directory import Run
from tests.stored import examples
from tests.stored.test_directories import rows_of, unpack

QUICK = {"max_steps": 2, "progress": False, "hidden_units": [4]}


def test_no_file_holds_a_value_of_one_row(tmp_path, caplog):
    x = np.random.default_rng(0).normal(size=100)
    names = [f"secret{index}" for index in range(100)]
    columns = {
        "x": x,
        "key": names,
        "who": [name if index % 2 else "often" for index, name in enumerate(names)],
        "note": [f"we saw {name} and {name.upper()} again" for name in names],
        "tags": [["usual", name, name] for name in names],
        "size": [str(index % 5) if index > 9 else name for index, name in enumerate(names)],
        "y": x > 0,
    }
    result = pipeline.train(pa.table(columns), "y", tmp_path, id_column="key", **QUICK)
    assert "since it has 'secret0'" in caplog.text
    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"often" in each for each in contents)
    assert not any(name.encode() in each.lower() for each in contents for name in names)
    assert (
        "  quantiles of 'x'\n  repeated categories of 'size', 'who'\n"
        "  repeated words of 'note', 'tags'\n  classes of 'y'"
    ) in result.summary()


def test_a_warm_start_drops_the_lone_values_of_a_released_model(tmp_path):
    folder = unpack("format_2_by_task.tar.xz", tmp_path) / "dnn-binary"
    rows = rows_of(folder / "test.jsonl")
    for row in rows:
        row["name"] = "often1" if row["name"] != "once4" else "once4"
    newer = examples.write(tmp_path / "newer.jsonl", rows[:5] * 2)
    start = {"warm_start_from": folder / "model", "validation_fraction": 0, "threshold": 0.5}
    pipeline.train(newer, None, tmp_path / "new", **start, **QUICK)
    old, new = (
        Run.load(each).encoding.encoders[1].vocabularies["name"]
        for each in (folder / "model", tmp_path / "new")
    )
    assert sum(value.startswith("once") for value in old) == 30
    kept = [value for value, before in zip(new, old, strict=True) if value == before]
    assert sorted(kept) == [*(f"often{index}" for index in range(5)), "once4"]
    assert "".join(new).count("once") == 1
