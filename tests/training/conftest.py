import contextlib
import dataclasses
import shutil

import pytest

from tests.training import toy
from tests.training.processes import Processes


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The directory and result of 50 steps, saved every 10 and best at 20. Read it only."""
    directory = tmp_path_factory.mktemp("unbroken")
    return directory, toy.fit(toy.estimator(directory))


@pytest.fixture
def trained(unbroken, tmp_path):
    return shutil.copytree(unbroken[0], tmp_path / "model")


@pytest.fixture
def assert_as_unbroken(unbroken):
    def check(result):
        assert dataclasses.replace(unbroken[1], best_checkpoint=result.best_checkpoint) == result
        assert toy.weight(result.best_checkpoint) == toy.total(20)

    return check


@pytest.fixture
def processes():
    with contextlib.closing(Processes()) as started:
        yield started
