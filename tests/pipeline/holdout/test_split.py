import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix, csgraph

from estkit.pipeline.holdout import keys, split
from estkit.pipeline.holdout.split import Members

NO_CLASSES = Members(np.zeros(0, int), np.zeros(0, int))
fractions, seeds = st.floats(0.05, 0.5), st.integers(0, 1000)


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=8), fractions, seeds)
def test_each_class_is_on_both_sides_if_it_can_be_and_in_its_share(counts, fraction, seed):
    classes = np.random.default_rng(seed).permutation(np.arange(len(counts)).repeat(counts))
    members = Members(np.arange(len(classes)), classes)
    held_out = split.at_random(np.ones(len(classes)), members, fraction, seed)
    held = np.bincount(classes[held_out], minlength=len(counts))
    assert (held < counts).all()
    np.testing.assert_array_equal(held > 0, np.array(counts) > 1)
    np.testing.assert_allclose(held, fraction * np.array(counts), atol=2)


@given(st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=2, max_size=20), fractions, seeds)
def test_units_with_several_classes_leave_none_out_of_training(units, fraction, seed):
    pairs = [(unit, each) for unit, own in enumerate(units) for each in sorted(own)]
    members = Members(*np.array(pairs).T)
    held_out = split.at_random(np.array([len(own) for own in units]), members, fraction, seed)
    assert set(members.classes[~held_out[members.owners]]) == set(members.classes)


def test_the_seed_decides_the_rows():
    first, again, other = (split.at_random(np.ones(200), NO_CLASSES, 0.2, s) for s in (1, 1, 2))
    assert first.sum() == other.sum() == 40
    assert (first == again).all()
    assert (first & other).sum() < 20


def test_a_huge_unit_is_not_the_validation_set():
    sizes = np.array([500, *[1] * 500])
    for seed in range(20):
        assert sizes[split.at_random(sizes, NO_CLASSES, 0.1, seed)].sum() == 100


@given(st.lists(st.integers(0, 30), min_size=2).filter(lambda t: len(set(t)) > 1), fractions)
def test_the_latest_rows_are_held_out_and_equal_times_stay_together(times, fraction):
    times = np.array(times, float)
    held_out = split.latest(np.ones(len(times)), times, fraction)
    assert times[~held_out].max() < times[held_out].min()
    nearest = min(abs((times > cut).mean() - fraction) for cut in np.unique(times)[:-1])
    assert abs(held_out.mean() - fraction) == pytest.approx(nearest)


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15)), min_size=1))
def test_joined_finds_the_connected_components(pairs):
    first, second = np.array(pairs).T
    graph = coo_matrix((np.ones(len(pairs)), (first, second + 16)), (32, 32))
    assert same_partition(keys.joined(first, second), csgraph.connected_components(graph)[1][first])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (st.none() | st.sampled_from([0.0, -0.0, 1.0, 1e300]), pa.float64()),
        (st.none() | st.text("ab", max_size=2), pa.string()),
        (st.lists(st.sampled_from("ab"), max_size=3).map(tuple), pa.list_(pa.string())),
        (st.lists(st.sampled_from([0.0, 1.0]), max_size=3).map(tuple), pa.list_(pa.float32())),
    ],
)
@given(st.data())
def test_keys_are_equal_where_values_are_in_any_batch(values, kind, data):
    column = data.draw(st.lists(values, min_size=4))
    array = pa.array(column, kind)
    assert same_partition(np.concatenate([*map(keys.of_values, (array[:2], array[2:]))]), column)
