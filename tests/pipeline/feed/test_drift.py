import datetime

import numpy as np
import pyarrow as pa
import pytest

from estkit import data
from estkit.data import notices
from estkit.pipeline.encoding import EncodingFitter
from estkit.pipeline.feed import drift


def table(seed, count, first_day=0):
    random = np.random.default_rng(seed)
    start = datetime.date(2021, 1, 1) + datetime.timedelta(first_day)
    return {
        "day": [str(start + datetime.timedelta(day)) for day in range(count)],
        "size": random.normal(50, 10, count).tolist(),
        "price": random.lognormal(3, 1, count).tolist(),
        "visits": random.poisson(1, count).tolist(),
        "steps": random.standard_t(5, (count, 4, 2)).tolist(),
        "y": random.normal(size=count),
    }


@pytest.fixture(scope="module")
def warnings():
    rows = pa.table(table(0, 400))
    schema = data.infer_schema(rows, label="y")
    fitter = EncodingFitter(schema)
    fitter.update(next(data.read_typed(rows, schema)))
    encoding = fitter.finish()

    @notices.once()
    def of(*tables):
        batches = (next(data.read_typed(pa.table(each), schema)) for each in tables)
        list(drift.watched(batches, schema, encoding, "new"))
        return notices.so_far()

    return of


def test_rows_like_the_training_rows_get_no_warning(warnings):
    assert warnings(table(1, 400), table(2, 30, first_day=400)) == []


def test_every_far_row_is_counted_once(warnings):
    first, second = table(1, 400), table(2, 400)
    first["size"][7], first["price"][7], first["size"][8] = -500.0, 1e5, None
    second["steps"][399][3][1] = 99.0
    (warning,) = warnings(first, second)
    assert warning.startswith("new: in 2 of 800 rows, values of 'price', 'size', 'steps' are far")


def test_dates_are_far_from_about_a_tenth_of_their_range_on(warnings):
    # Ten bins of 40 days: the limit is 40 days after the last.
    (warning,) = warnings(table(1, 60, first_day=400))
    assert warning.startswith("new: in 20 of 60 rows, values of 'day' are far")
