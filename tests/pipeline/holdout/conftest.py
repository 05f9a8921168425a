import contextlib

import pytest

from estkit.data import notices
from estkit.pipeline.preparation import new_run
from estkit.pipeline.settings import Settings


@pytest.fixture
def split(tmp_path):
    """Prepares a run without training it, and returns its mask of validation rows and warnings."""

    def prepare(rows, **settings):
        with notices.once(), contextlib.ExitStack() as stack:
            run, made = new_run.new_run(rows, "y", tmp_path, Settings.of(settings), stack)
            again = new_run.split_again(rows, run, stack)
        assert (again.holdout.held_out == made.holdout.held_out).all()
        return made.holdout.held_out, "\n".join(run.source.warnings)

    return prepare
