import contextlib
import dataclasses
import io
import json

import pytest

from estkit.cli.main import main


@dataclasses.dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="module")
def cli():
    """Runs a command in this process. Keywords become flags."""

    def run(*arguments, **flags):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([*map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
        return Outcome(code, out.getvalue(), err.getvalue())

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")  # so that other tests keep TensorFlow's loggers
        yield run
