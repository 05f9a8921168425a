"""Small forecasters, through every route."""

import contextlib
import json

import numpy as np
import pandas as pd
import pytest

import estkit
from estkit import pipeline, report
from estkit.pipeline.run import prepare
from tests.onnx.support import exported
from tests.serve.serving import serving

pytestmark = pytest.mark.slow

HORIZON, KEYS = 6, ["quantile_0.1", "prediction", "quantile_0.9"]
SETTINGS = {"time_column": "time", "sequence_by": ["shop", "item"], "horizon": HORIZON}
SETTINGS |= {"known_columns": ["price", "event"], "window": 48, "progress": False}


def series(shop, item, hours, seed):
    """Berlin's clocks go forward during its horizon, the last rows."""
    random = np.random.default_rng(seed)
    times = pd.date_range(end="2024-03-31 06:00", periods=hours, freq="h", tz="Europe/Berlin")
    price, event = random.normal(5, 1, hours), random.choice(["fair", None], hours)
    sales = 8 + 4 * np.sin(np.arange(hours) * np.pi / 12) - price + 3 * (event == "fair")
    table = pd.DataFrame(
        {"shop": shop, "item": item, "size": ["small", "large"][item]}, range(hours)
    )
    table = table.assign(time=[each.isoformat() for each in times], price=price, event=event)
    sales = np.maximum(sales + random.normal(0, 0.2, hours), 0)
    return table.assign(visits=random.normal(size=hours), sales=sales)


def before_the_horizon(table):
    return table.assign(sales=table["sales"].where(table["time"] < "2024-03-31T00"))


TRAINING = pd.concat([series("ab"[n // 2], n % 2, 100 + 9 * n, n) for n in range(4)])
# A series with gaps, one that is shorter than a season, and one of a single value. All are new.
WHOLE = [series("c", 0, 80, 4).drop([50, 51, 70]), series("c, d", 1, 16, 5), series("e", 1, 7, 6)]
WHOLE = pd.concat(WHOLE, ignore_index=True)
NEW = before_the_horizon(WHOLE)


def records(table):
    return json.loads(table.to_json(orient="records", double_precision=15))


def instances(table):
    found = []
    for _, own in table.groupby(["shop", "item"], sort=False):
        rows = records(own)
        lists = {key: [row[key] for row in rows] for key in ("time", "price", "event", "visits")}
        found.append(lists | {"size": rows[0]["size"], "sales": own["sales"].dropna().tolist()})
    return found


def numbers(rows):
    return pd.DataFrame(rows).sort_values(["shop", "time"])[KEYS].to_numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    TRAINING.sample(frac=1, random_state=0).to_csv(folder / "train.csv", index=False)
    result = pipeline.train(
        folder / "train.csv", "sales", folder / "model", max_steps=20, **SETTINGS
    )
    assert result.refit
    assert result.metrics["mase"] < result.baseline_metrics["mase"] / 2
    return folder / "model"


@pytest.fixture(scope="module")
def predictors(model):
    return estkit.Predictor(model), estkit.Predictor(exported(model))


@pytest.fixture(scope="module")
def expected(predictors):
    return predictors[0].predict(NEW)


def test_a_row_for_each_series_and_future_time(expected):
    found, future = pd.DataFrame(expected), WHOLE[NEW["sales"].isna()]
    assert list(found) == ["shop", "item", "time", "prediction", "quantile_0.1", "quantile_0.9"]
    assert records(found.iloc[:, :3]) == records(future[["shop", "item", "time"]])
    assert (np.diff(found[KEYS], prepend=0) >= 0).all()
    assert abs(found["prediction"][:HORIZON] - future["sales"].to_numpy()[:HORIZON]).mean() < 0.8


def test_the_routes_agree(model, predictors, expected):
    shuffled = records(NEW.sample(frac=1, random_state=0))
    NEW.to_csv(path := model.parent / "new.csv", index=False)
    with serving(model) as server:
        tables = [server.predict(*shuffled), list(pipeline.predict(predictors[1].export_dir, path))]
        listed = [server.predict(*instances(NEW))]
    for rows in [*tables, *(each.predict(shuffled) for each in predictors)]:
        np.testing.assert_allclose(numbers(rows), numbers(expected), atol=1e-4)
    for each in predictors:
        listed += each.predict(instances(NEW)), [each.predict([one])[0] for one in instances(NEW)]
    for rows in listed:
        flat = pd.DataFrame(rows).explode([*KEYS, "future_times"])
        assert flat["future_times"].tolist() == [row["time"] for row in expected]
        np.testing.assert_allclose(flat[KEYS].astype(float), numbers(expected), atol=1e-4)


def test_only_known_columns_are_read_in_the_future(predictors, expected):
    changed = NEW.copy()
    changed.loc[NEW["sales"].isna(), ["visits", "size"]] = 1e6, "other"
    assert predictors[0].predict(changed) == expected
    plain, altered = instances(NEW), instances(changed)
    assert predictors[1].predict(plain) == predictors[1].predict(altered)
    changed.loc[NEW["sales"].isna(), "price"] -= 1
    assert (numbers(predictors[0].predict(changed)) > numbers(expected))[:HORIZON, 1].all()


def test_a_scored_forecast_sees_nothing_of_its_horizon(model, expected):
    """Whatever the truth, the scores are those of the forecast that `predict` gives without it."""
    changed, is_future = WHOLE.copy(), NEW["sales"].isna()
    changed.loc[is_future, ["sales", "visits"]] = np.random.default_rng(0).normal(0, 50, (18, 2))
    errors = abs(changed["sales"][is_future] - numbers(expected)[:, 1])
    scores = pipeline.evaluate(model, changed)
    assert (scores["examples"], scores["mae"]) == (3, pytest.approx(errors.mean(), rel=1e-6))
    assert "baseline/mase" in scores


def test_what_cannot_be_forecast_is_refused(model, predictors):
    with pytest.raises(estkit.UsageError, match=r"'e, 1' has 'price' for 5 of the 6 steps"):
        predictors[0].predict(NEW[:-1])
    with pytest.raises(estkit.UsageError, match=r"'e, 1' has no value of 'sales'"):
        predictors[0].predict(NEW.drop(NEW.index[-7]))
    with pytest.raises(estkit.UsageError, match="Give each series with its history"):
        pipeline.evaluate(model, WHOLE[NEW["sales"].isna()])
    with pytest.raises(estkit.UsageError, match="--horizon: was 6, is now 7"):
        pipeline.train(model.parent / "train.csv", "sales", model, horizon=7)
    sound = instances(NEW)[1]
    later = sound["time"][1:]
    faults = {
        "twice": {"time": [later[0], *later]},
        "off the step": {"time": ["2024-03-30T13:30:00+01:00", *later]},
        "whole minute": {"time": ["2024-03-30T13:00:30+01:00", *later]},
        "Give each its time": {"time": [None, *later]},
        "has no value": {"sales": []},
        "each step of the horizon": {"event": sound["event"][:-1]},
    }
    for predictor in predictors:
        for message, change in faults.items():
            with pytest.raises(estkit.UsageError, match=message):
                predictor.predict([sound | change])


def test_the_report_draws_forecasts(model):
    page = report.write(model, model.parent / "report.html").read_text()
    for text in ("A typical forecast", "One of the worst", "The error by step ahead", "b, 1: MASE"):
        assert text in page


def test_one_short_series_is_as_good_as_least_squares(cli, tmp_path):
    random, months = np.random.default_rng(0), np.arange(84)
    offer = random.integers(0, 2, 84)
    terms = np.column_stack([months, offer, np.eye(12)[months % 12]])
    values = terms @ [-1, 9, *random.normal(75, 5, 12)] + random.normal(size=84)
    ends = pd.date_range("2018-01-31", periods=84, freq="ME").astype(str)
    table = pd.DataFrame({"month": ends, "offer": offer, "y": np.where(months < 72, values, None)})
    table.to_csv(path := tmp_path / "one.csv", index=False)
    flags = "--label=y", "--time_column=month", "--horizon=12", "--known_columns=offer"
    assert cli("train", *flags, train_data=path, model_dir=tmp_path / "m", quantiles=0.25).json
    found = pipeline.predict_table(tmp_path / "m", path).to_pandas()
    assert list(found) == ["month", "prediction", "quantile_0.25"]
    assert found["month"].tolist() == ends[72:].tolist()
    fitted = terms[72:] @ np.linalg.lstsq(terms[:72], values[:72], rcond=None)[0]
    assert values[:72].min() > 0 > fitted.min()  # So the floor has its part.
    assert found["prediction"].min() == 0
    errors = (
        abs(each - values[72:].clip(0)).mean() for each in (found["prediction"], fitted.clip(0))
    )
    assert next(errors) < 1.3 * next(errors)


def test_whole_numbers_resume_and_take_a_schema_and_eval_data(tmp_path):
    random, places = np.random.default_rng(0), np.tile(np.arange(40), 3)
    values = places / 4 - 20 + np.array([0, 5, 2, -4, 9])[places % 5] + random.normal(0, 0.1, 120)
    table = pd.DataFrame({"id": np.repeat([7, 8, 9], 40), "t": 10 * places + 3, "y": values})
    settings = {"sequence_by": "id", "time_column": "t", "horizon": 2, "progress": False}
    settings["eval_data"] = table[:40]
    pipeline.train(table, "y", tmp_path / "m", max_steps=2, **settings)
    result = pipeline.train(table, "y", tmp_path / "m", max_steps=4, **settings)
    assert (result.global_step, result.metrics["examples"]) == (4, 1)
    found = estkit.Predictor(exported(tmp_path / "m")).predict(table[:40])
    assert [(row["id"], row["t"]) for row in found] == [(7, 403), (7, 413)]
    assert [row["prediction"] for row in found] == pytest.approx([-10, -4.75], abs=0.5)
    with pytest.raises(estkit.UsageError, match="--season disagrees"):
        pipeline.train(table, "y", tmp_path / "n", schema=tmp_path / "m/schema.json", season=4)
    with contextlib.ExitStack() as stack:
        given = pipeline.Settings.of({"schema": tmp_path / "m/schema.json"})
        model, _ = prepare(table, (), tmp_path / "n", given, stack)
    assert (model.run.schema.forecast.season, model.run.settings.refit) == (5, True)
