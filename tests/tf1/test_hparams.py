import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.errors import UsageError
from estkit.tf1.contrib.hparams import HParams

DEFAULTS = {"rate": 0.5, "depth": 2, "on": False, "name": "a", "units": [1, 2]}


@given(
    st.fixed_dictionaries(
        {
            "rate": st.floats(allow_nan=False),
            "depth": st.integers(),
            "on": st.booleans(),
            "name": st.text("ab/.=-"),
            "units": st.lists(st.integers()),
        }
    )
)
def test_values_survive_text_and_json(values):
    source = HParams(**DEFAULTS).override_from_dict(values)
    assert HParams(**DEFAULTS).parse(str(source)).values() == values
    assert HParams(**DEFAULTS).parse_json(source.to_json()).values() == values


def test_elements_are_set_by_index_and_copies_are_independent():
    original = HParams(**DEFAULTS)
    changed = copy.deepcopy(original).parse("units[1]=7,on=1")
    changed.del_hparam("rate")
    assert (changed.units, changed.on, changed.get("rate", "gone")) == ([1, 7], True, "gone")
    assert original.values() == DEFAULTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rat=1", "Did you mean 'rate'"),
        ("depth=1.5", "of type int, unlike '1.5'"),
        ("on=yes", "of type bool"),
        ("depth=[1]", "takes one value"),
        ("units=1", "takes a list"),
        ("units[2]=1", "has no element 2"),
        ("depth=1,depth=2", "set twice"),
        ("units=[1,2],units[0]=3", "set twice"),
        ("depth=1,oops", "Expected name=value at 'oops'"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        HParams(**DEFAULTS).parse(text)


@pytest.mark.parametrize(
    ("name", "value"), [("depth", 1.5), ("rate", True), ("on", 1), ("name", 1)]
)
def test_a_value_that_would_change_is_refused(name, value):
    with pytest.raises(UsageError, match="is of type"):
        HParams(**DEFAULTS).set_hparam(name, value)


@pytest.mark.parametrize("values", [{"values": 1}, {"units": []}])
def test_a_method_name_or_an_empty_list_is_refused(values):
    with pytest.raises(UsageError, match=next(iter(values))):
        HParams(**values)
