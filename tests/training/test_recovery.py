import contextlib
import errno
import os
import resource
import shutil

import pytest
import tensorflow as tf

from estkit import UsageError, training
from estkit.formats.files import UNFINISHED_SUFFIX
from tests.training import toy
from tests.training.toy import total

DATA = "data-00000-of-00001"


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


def empty(file):
    os.truncate(file, 0)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


def contents(directory):
    return {path.relative_to(directory) for path in directory.rglob("*")}


@pytest.mark.parametrize("part", [DATA, "index"])
@pytest.mark.parametrize("damage", [truncate, empty, flip_a_bit, os.unlink])
def test_damaged_newest_checkpoint_is_set_aside(trained, caplog, damage, part):
    damage(trained / f"model.ckpt-50.{part}")
    remains = {file.name: file.read_bytes() for file in trained.glob("model.ckpt-50.*")}
    assert training.recover(trained) == str(trained / "model.ckpt-40")
    assert tf.train.latest_checkpoint(trained) == str(trained / "model.ckpt-40")
    assert {file.name: file.read_bytes() for file in trained.glob("set_aside/1/*")} == remains
    assert "model.ckpt-50 is damaged" in caplog.text


@pytest.mark.parametrize("damage", [empty, os.unlink, lambda file: file.write_bytes(b"\xff\0" * 9)])
def test_damaged_state_file_loses_nothing(trained, caplog, damage):
    damage(trained / "checkpoint")
    assert training.recover(trained) == str(trained / "model.ckpt-50")
    assert len(tf.train.get_checkpoint_state(trained).all_model_checkpoint_paths) == 2
    assert "is rebuilt" in caplog.text


def test_leftovers_are_cleared_and_nothing_else(trained, caplog):
    def make(*names):
        for name in names:
            (trained / name).parent.mkdir(parents=True, exist_ok=True)
            (trained / name).write_text("half")

    make("export/best/17/saved_model.pb", "export/temp-notes", "model.ckpt-50.notes")
    before = contents(trained)
    make(
        f"model.ckpt-60_temp/part-00000-of-00001.{DATA}",
        f"model.ckpt-60.{DATA}",
        "model.ckpt-60.index.tempstate123",
        f"model.ckpt-30.{DATA}",
        "checkpoint.tmp0a1b",
        "export/best/temp-18/saved_model.pb",
        f"best/scores.json.1{UNFINISHED_SUFFIX}",
    )
    assert training.recover(trained) == str(trained / "model.ckpt-50")
    assert contents(trained) == before
    assert not caplog.records


def test_state_file_is_followed_by_name_when_edited_or_copied(trained):
    (trained / "checkpoint").write_text('model_checkpoint_path: "/moved/model.ckpt-40"\n')
    assert training.recover(trained) == str(trained / "model.ckpt-40")
    assert toy.weight(trained) == total(40)
    assert toy.weight(trained / "set_aside/1/model.ckpt-50") == total(50)


def test_checkpoints_of_another_name_are_left_alone(tmp_path):
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "ckpt-3"\n')
    with pytest.raises(UsageError, match="warm_start_from"):
        training.recover(tmp_path)
    assert "ckpt-3" in (tmp_path / "checkpoint").read_text()


def test_with_no_good_checkpoint_the_run_starts_again(trained):
    shutil.rmtree(trained / "best")
    for file in trained.glob("*.index"):
        empty(file)
    assert training.recover(trained) is None
    assert tf.train.latest_checkpoint(trained) is None


def test_with_only_the_best_left_the_run_resumes_from_it(trained, assert_as_unbroken):
    for file in trained.glob(f"*.{DATA}"):
        truncate(file)
    assert training.recover(trained) == str(trained / "model.ckpt-20")
    assert_as_unbroken(toy.fit(toy.estimator(trained)))


def test_damage_shared_with_the_best_is_trained_again(tmp_path, assert_as_unbroken):
    first = toy.fit(toy.estimator(tmp_path), max_steps=20)
    assert os.path.samefile(f"{first.best_checkpoint}.{DATA}", tmp_path / f"model.ckpt-20.{DATA}")
    truncate(tmp_path / f"model.ckpt-20.{DATA}")
    assert_as_unbroken(toy.fit(toy.estimator(tmp_path)))


def test_a_lost_best_gives_way_to_the_best_that_remains(trained, caplog):
    truncate(trained / f"best/model.ckpt-20.{DATA}")
    result = toy.fit(toy.estimator(trained))
    assert (result.best_step, toy.weight(result.best_checkpoint)) == (10, total(10))
    assert "best checkpoint" in caplog.text


def test_best_checkpoint_is_the_first_choice_that_is_intact(trained):
    for name in ("best/model.ckpt-20", "best/model.ckpt-10", "model.ckpt-50", "model.ckpt-40"):
        assert training.best_checkpoint(trained) == str(trained / name)
        truncate(trained / f"{name}.{DATA}")
    assert training.best_checkpoint(trained) is None


def test_best_is_copied_where_links_fail(tmp_path, assert_as_unbroken, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "no hard links here")

    monkeypatch.setattr(os, "link", refuse)
    assert_as_unbroken(toy.fit(toy.estimator(tmp_path)))


@pytest.mark.parametrize("summary_steps", [None, 1])
def test_a_full_disk_loses_only_the_unsaved_steps(tmp_path, assert_as_unbroken, summary_steps):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))

    model = toy.estimator(tmp_path, toy.at_step(25, fill_disk), save_summary_steps=summary_steps)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        with pytest.raises(UsageError) as raised:
            toy.fit(model)
    assert str(raised.value).startswith(f"Cannot write to {tmp_path}: File too large. ")
    assert training.recover(tmp_path) == str(tmp_path / "model.ckpt-20")
    assert_as_unbroken(toy.fit(toy.estimator(tmp_path)))
