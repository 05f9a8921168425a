"""Requests that wait together run together, and none can tell."""

import pytest

from tests.serve.serving import serving, together


@pytest.fixture(scope="module")
def merging(assortment):
    with serving(assortment, independent_rows=True, batch_rows=6, max_values=40) as client:
        yield client


def ask(client, signature, *instances):
    requests = [{"signature_name": signature, "instances": each} for each in instances]
    replies, sizes = together(client, requests)
    return [reply.body.get("predictions", reply.body) for reply in replies], sizes


def test_each_request_gets_its_own_rows_in_its_own_form(merging):
    requests = [{"instances": [2]}, {"inputs": [4, 6]}, {"instances": [{"x": 8}, {"x": 10}]}]
    replies, sizes = together(merging, requests)
    expected = [{"predictions": [4]}, {"outputs": [5, 6]}, {"predictions": [7, 8]}]
    assert ([reply.ok for reply in replies], sizes) == (expected, [5])


def test_signatures_do_not_share_a_batch(merging):
    regress = {"method": "regress", "signature_name": "regress"}
    requests = [{**regress, "examples": [{"x": 2}]}, {"instances": [2]}] * 2
    replies, sizes = together(merging, requests)
    assert [reply.ok for reply in replies] == [{"results": [1]}, {"predictions": [4]}] * 2
    assert sizes == [2, 2]


def test_a_batch_keeps_to_its_rows_and_values_and_a_larger_request_runs_whole(merging):
    assert ask(merging, "", [0] * 4, [0] * 7, [0] * 3, [0] * 2)[1] == [6, 7, 3]
    assert ask(merging, "unmasked", *[[[1] * 15]] * 3) == ([[15]] * 3, [2, 1])


@pytest.mark.parametrize(
    ("bad", "message"), [("four", "rows[1]['x'] is 'four'"), (-4, "refused the rows: negative")]
)
def test_a_bad_request_fails_alone(merging, bad, message):
    (*before, failed, after), _ = ask(merging, "checked", [1], [4], [9, bad], [16])
    assert (before, after) == ([[1], [2]], [4])
    assert message in failed["error"]


def test_a_model_that_may_mix_rows_is_not_batched(client):
    assert ask(client, "centred", [1, 3], [10, 30]) == ([[-1, 1], [-10, 10]], [2, 2])


def test_no_request_is_padded_to_the_length_of_another(merging):
    found = ask(merging, "unmasked", [[1, 2]], [[1, 2, 3]], [[4, 5]])
    assert found == ([[3], [6], [9]], [2, 1])


def test_outputs_that_are_not_by_row_are_not_shared_out(merging):
    assert ask(merging, "distinct", [1, 1], [1, 2])[0] == [[1], [1, 2]]
    requests = [{"signature_name": "summed", "inputs": [x]} for x in (1, 2)]
    replies, sizes = together(merging, requests)
    assert ([reply.ok["outputs"]["sum"] for reply in replies], sizes) == ([1, 2], [1, 1])


def test_one_row_a_batch_turns_batching_off(half_plus_three):
    with serving(half_plus_three, independent_rows=True, batch_rows=1) as client:
        assert ask(client, "", [0], [2]) == ([[3], [4]], [1, 1])
