import ctypes
import platform
from unittest import mock

import pytest

from estkit.bridge import allocator


@pytest.fixture
def mallopt(monkeypatch):
    libc = mock.Mock()
    monkeypatch.setattr(ctypes, "CDLL", lambda _: libc)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    for name in (*allocator.LIMITS, "GLIBC_TUNABLES"):
        monkeypatch.delenv(name, raising=False)
    return libc.mallopt


def test_the_limits_are_raised_on_glibc_only(mallopt, monkeypatch):
    allocator.keep_freed_memory.__wrapped__()
    # M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD in glibc's malloc.h.
    assert [call.args[0] for call in mallopt.call_args_list] == [-1, -2, -3]
    mallopt.reset_mock()
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    allocator.keep_freed_memory.__wrapped__()
    mallopt.assert_not_called()


@pytest.mark.parametrize(
    ("name", "value"), [("MALLOC_TOP_PAD_", "0"), ("GLIBC_TUNABLES", "glibc.malloc.top_pad=0")]
)
def test_the_users_own_limits_are_left_alone(mallopt, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    allocator.keep_freed_memory.__wrapped__()
    mallopt.assert_not_called()
