"""Forecasts with default settings, beside their peers; and how preparing grows with the series.

    python -m benchmarks.forecasting --data DIR [--only m4_hourly,tourism,short,scaling]

AutoETS needs statsforecast, which `--peer_python` may find in another environment.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

# The file's suffix; the series', time and label columns; the horizon and the season.
SETS = {
    "m4_hourly": ("parquet", ["series"], "time", "value", 48, 24),
    "tourism": ("csv.gz", ["Region", "Purpose"], "date_time", "Trips", 8, 4),
}
AUTO_ETS = """
import json, sys, numpy as np
from statsforecast.models import AutoETS
series, horizon, season = json.load(sys.stdin)
model = AutoETS(season_length=season)
print(json.dumps([model.forecast(np.array(each), horizon)["mean"].tolist() for each in series]))
"""


def measured(*command, given=None):
    """A process's output, and its wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as source, tempfile.TemporaryFile("w+") as errors:
        json.dump(given, source)
        source.seek(0)
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=errors)
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read())
    cpu = usage.ru_utime + usage.ru_stime
    return output, time.perf_counter() - start, cpu, usage.ru_maxrss / 1024


def show(name, rows):
    table = pd.DataFrame(rows)
    table.loc["mean"] = table.mean()
    print(f"\n{name}\n{table.round(3).to_string()}", flush=True)


def real_set(name, options):
    from estkit import pipeline

    suffix, ids, when, label, horizon, season = SETS[name]
    paths = [options.data / name / f"{part}.{suffix}" for part in ("train", "test")]

    def by_series(table, column):
        table = table.assign(**{when: pd.to_datetime(table[when])}).sort_values([*ids, when])
        return [each.to_numpy() for _, each in table.groupby(ids)[column]]

    train, test = map(pd.read_parquet if suffix == "parquet" else pd.read_csv, paths)
    history, truth = by_series(train, label), np.array(by_series(test, label))
    scales = np.array([abs(each[season:] - each[:-season]).mean() for each in history])

    def mase(predicted):
        return (abs(truth - predicted).mean(1) / scales).mean()

    rows = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            flags = f"--label={label}", f"--time_column={when}", f"--horizon={horizon}"
            flags += (f"--train_data={paths[0]}", f"--model_dir={folder}", f"--seed={seed}")
            flags += tuple(f"--sequence_by={each}" for each in ids)
            _, wall, cpu, _ = measured(sys.executable, "-m", "estkit", "train", *flags)
            found = pipeline.predict_table(folder, paths[0]).to_pandas()
        np.testing.assert_array_equal(by_series(found, when), by_series(test, when))
        keys = "quantile_0.1", "prediction", "quantile_0.9"
        low, median, high = (np.array(by_series(found, key)) for key in keys)
        smape = 200 * (abs(truth - median) / np.maximum(abs(truth) + abs(median), 1e-300)).mean()
        scores = {"MASE": mase(median), "sMAPE": smape}
        scores["coverage"] = ((low <= truth) & (truth <= high)).mean()
        rows.append(scores | {"wall s": wall, "CPU s": cpu})
        print(name, seed, pd.Series(rows[-1]).round(3).to_dict(), file=sys.stderr, flush=True)
    show(name, rows)
    naive = [np.resize(each[-season:], horizon) for each in history]
    print(f"Seasonal naive: MASE {mase(naive):.3f}")
    if name == "tourism":
        given = [each.tolist() for each in history], horizon, season
        output, wall, cpu, _ = measured(options.peer_python, "-c", AUTO_ETS, given=given)
        print(f"AutoETS: MASE {mase(json.loads(output)):.3f}, {wall:.0f} s, {cpu:.0f} CPU s")


def short_series(options):
    """120 days with a trend, a week and a promotion, and a horizon of 14. Each seed has its own."""
    from estkit import pipeline

    rows = []
    for seed in options.seeds:
        random, days = np.random.default_rng(seed), np.arange(134)
        promotion = (random.random(len(days)) < 0.2) * 1.0
        terms = np.column_stack([days, promotion, np.eye(7)[days % 7]])
        values = terms @ [0.3, 12, *random.normal(50, 6, 7)] + random.normal(0, 2, len(days))
        table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=len(days))})
        table = table.assign(promotion=promotion, sales=np.where(days < 120, values, np.nan))
        settings = {"time_column": "day", "horizon": 14, "known_columns": ["promotion"]}
        with tempfile.TemporaryDirectory() as folder:
            pipeline.train(table, "sales", folder, seed=seed, progress=False, **settings)
            ours = pipeline.predict_table(folder, table)["prediction"].to_numpy()
        fitted = terms[120:] @ np.linalg.lstsq(terms[:120], values[:120], rcond=None)[0]
        errors = [abs(each - values[120:]).mean() for each in (ours, fitted)]
        rows.append({"MAE": errors[0], "least squares": errors[1], "ratio": np.divide(*errors)})
    show("One short series", rows)


def scaling(options):
    rows = []
    for count in (options.series, 10 * options.series):
        with tempfile.TemporaryDirectory() as folder:
            times, path = pd.date_range("2024-01-01", periods=500, freq="h"), f"{folder}/a.parquet"
            values = np.random.default_rng(0).normal(size=len(times) * count)
            columns = {"series": np.tile(range(count), len(times)), "time": times.repeat(count)}
            pd.DataFrame(columns | {"value": values}).to_parquet(path, row_group_size=100_000)
            code = f"from benchmarks.forecasting import prepare; prepare({path!r})"
            output, _, _, memory = measured(sys.executable, "-c", code)
        rows.append({"series": count, **json.loads(output), "peak MB": memory})
    table = pd.DataFrame(rows)
    table.loc["ratio"] = table.loc[1] / table.loc[0]
    print(f"\nPreparing series of 500 hours\n{table.round(2).to_string()}")


def prepare(path):
    """All that comes before the first step, less the imports."""
    from estkit.pipeline import Settings, run

    settings = Settings.of({"sequence_by": "series", "time_column": "time", "horizon": 48})
    wall, cpu = time.perf_counter(), time.process_time()
    with contextlib.ExitStack() as stack:
        run.prepare(path, "value", Path(path).with_name("model"), settings, stack)
    print(json.dumps({"wall s": time.perf_counter() - wall, "CPU s": time.process_time() - cpu}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Holds m4_hourly and tourism.")
    parser.add_argument("--only", default="m4_hourly,tourism,short,scaling")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--series", type=int, default=1000, help="The fewer, for scaling.")
    parser.add_argument("--peer_python", default=sys.executable)
    options = parser.parse_args()
    for name in options.only.split(","):
        if name in SETS:
            real_set(name, options)
        else:
            {"short": short_series, "scaling": scaling}[name](options)


if __name__ == "__main__":
    main()
