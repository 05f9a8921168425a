"""The public data sets as training and test files, with the flags that describe them."""

from __future__ import annotations

import dataclasses
import functools
import gzip
import json
from collections.abc import Callable
from pathlib import Path

ADULT_COLUMNS = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,"
    "sex,capital-gain,capital-loss,hours-per-week,native-country,income"
)


@dataclasses.dataclass(frozen=True)
class Task:
    """`files` takes the data folder and a scratch folder, and returns (training, test)."""

    files: Callable[[Path, Path], tuple[Path, Path]]
    metrics: tuple[str, ...]
    train_flags: tuple[str, ...]
    test_flags: tuple[str, ...] = ()


def _lines(path: Path) -> list[bytes]:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines(True)


def _as_published(train: str, test: str) -> Callable[[Path, Path], tuple[Path, Path]]:
    return lambda data, scratch: (data / train, data / test)


def _every_fifth(name: str, header_lines: int) -> Callable[[Path, Path], tuple[Path, Path]]:
    def split(data: Path, scratch: Path) -> tuple[Path, Path]:
        lines = _lines(data / name)
        header, rows = lines[:header_lines], lines[header_lines:]
        train, test = (scratch / f"{Path(name).stem}-{part}.txt" for part in ("train", "test"))
        train.write_bytes(b"".join(header + [row for i, row in enumerate(rows) if i % 5 != 4]))
        test.write_bytes(b"".join(header + rows[4::5]))
        return train, test

    return split


def _trec(data: Path, scratch: Path, training_rows: int | None = None) -> tuple[Path, Path]:
    """Rewrites `COARSE:fine question` as TSV, without the fine label."""
    train, test = scratch / "trec-train.tsv", scratch / "trec-test.tsv"
    parts = ("train_5500.label.gz", train, training_rows), ("TREC_10.label", test, None)
    for source, target, count in parts:
        rows = (line.split(b" ", 1) for line in _lines(data / "trec" / source)[:count])
        body = b"".join(label.split(b":")[0] + b"\t" + text for label, text in rows)
        target.write_bytes(b"label\ttext\n" + body)
    return train, test


def _long_vowels(data: Path, scratch: Path) -> tuple[Path, Path]:
    """A row for each frame, with the recordings interleaved and the last frames first."""
    train, test = scratch / "train.csv", scratch / "test.csv"
    for target in (train, test):
        examples = map(json.loads, _lines(data / "japanese_vowels" / f"{target.stem}.jsonl.gz"))
        rows = [
            (time, f"r{number:03}", example["speaker"], *frame)
            for number, example in enumerate(examples)
            for time, frame in enumerate(example["frames"])
        ]
        header = ("time", "recording", "speaker", *(f"c{channel}" for channel in range(12)))
        lines = (",".join(map(str, row)) + "\n" for row in (header, *sorted(rows, reverse=True)))
        target.write_text("".join(lines))
    return train, test


TASKS = {
    "adult": Task(
        _as_published("adult/adult.data.gz", "adult/adult.test.gz"),
        ("accuracy", "auc"),
        ("--label=income", f"--column_names={ADULT_COLUMNS}"),
        ("--label_map=<=50K.=<=50K,>50K.=>50K",),
    ),
    "trec": Task(_trec, ("accuracy",), ("--label=label",)),
    "trec_300": Task(
        functools.partial(_trec, training_rows=300), ("accuracy",), ("--label=label",)
    ),
    "wnut": Task(_as_published("wnut17/train.conll.gz", "wnut17/test.conll"), ("entity_f1",), ()),
    "long_vowels": Task(
        _long_vowels,
        ("accuracy",),
        ("--label=speaker", "--sequence_by=recording", "--time_column=time"),
    ),
    "vowels": Task(
        _as_published("japanese_vowels/train.jsonl.gz", "japanese_vowels/test.jsonl.gz"),
        ("accuracy",),
        ("--label=speaker",),
    ),
    "sms": Task(
        _every_fifth("sms_spam/SMSSpamCollection.gz", header_lines=0),
        ("accuracy",),
        ("--label=label", "--column_names=label,text"),
    ),
    "tagging": Task(
        _as_published("ud_ewt_pos/train.jsonl.gz", "ud_ewt_pos/test.jsonl.gz"),
        ("accuracy",),
        ("--label=tags",),
    ),
    "white_wine": Task(
        _every_fifth("wine_quality/winequality-white.csv", header_lines=1),
        ("rmse",),
        ("--label=quality",),
    ),
    "red_wine": Task(
        _every_fifth("wine_quality/winequality-red.csv", header_lines=1),
        ("rmse",),
        ("--label=quality",),
    ),
    "listings": Task(
        _as_published("listings/train.csv.gz", "listings/test.csv.gz"),
        ("median_error",),
        ("--label=price",),
    ),
    "goemotions": Task(
        _as_published("goemotions/train.tsv.gz", "goemotions/test.tsv.gz"),
        ("micro_f1", "macro_f1"),
        ("--label=labels", "--column_names=text,labels,id"),
    ),
}
