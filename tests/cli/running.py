import contextlib
import dataclasses
import io
import json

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


def run(*arguments, **flags):
    """Runs a command in this process. Keywords become flags."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([*map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
    return Outcome(code, out.getvalue(), err.getvalue())
