import fcntl
import os
import struct
import sys
import termios
import types

import pytest

from estkit.training import progress


@pytest.mark.parametrize(("columns", "start"), [(100, " 50%|"), (0, " 50% 50/100")])
def test_a_terminal_gets_a_bar_unless_it_has_no_size(monkeypatch, columns, start):
    screen, terminal = os.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, columns, 0, 0))
        monkeypatch.setattr(sys, "stderr", stderr)
        bar = progress.Progress(10, 100)
        bar.show(50, {"loss": 0.123456})
        bar.close()
        text = b""
        while not text.endswith(b"\n"):
            text += shown.read(4096)
    last = text.decode().rstrip().rpartition("\r")[2]
    assert last.startswith(start)
    assert last.endswith("left, loss 0.1235]")


def test_a_log_gets_few_lines_with_the_time_left(monkeypatch, capsys):
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now = 0
    bar = progress.Progress(100, 3700)
    for now in range(1, 3601):
        bar.show(100 + now, {"loss": 1})
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "  3% 110/3700 steps [00:10, 59:50 left, loss 1]"
    assert len(lines) < 50
