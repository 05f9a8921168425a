"""tf.contrib under `--tf1`, against the values and checkpoints of TensorFlow 1.15.5."""

import functools
import importlib.util
import json
from pathlib import Path

import pytest

from tests.bridge import support

HERE = Path(__file__).parent
RECORDED = {
    group: json.loads((HERE / "from_1_15" / f"{group}.json").read_text())
    for group in ("plain", "legacy")
}
NEEDS_SLIM = [
    pytest.mark.legacy,
    pytest.mark.skipif(not importlib.util.find_spec("tf_slim"), reason="needs the `legacy` extra"),
]


@functools.cache
def replayed(group):
    arguments = [HERE / "programs" / "contrib_values.py", "replay", group, HERE / "from_1_15"]
    return support.report(support.start(*support.ESTKIT_RUN, "--tf1", *arguments))


@pytest.mark.parametrize(
    ("group", "case"),
    [
        pytest.param(group, case, marks=NEEDS_SLIM if group == "legacy" else ())
        for group, cases in RECORDED.items()
        for case in cases
    ],
)
def test_an_old_checkpoint_gives_the_old_values(group, case):
    expected, actual = RECORDED[group][case], replayed(group)[case]
    assert actual["variables"] == expected["variables"]
    assert actual["values"] == pytest.approx(expected["values"], abs=2e-5, rel=1e-4)
