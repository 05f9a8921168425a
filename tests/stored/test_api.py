"""Every released name, argument and flag is still there."""

import json
from pathlib import Path

import pytest

from tests.stored import describe_api

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("api_*"))]

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=range(1, len(RELEASES) + 1))


def test_every_call_that_worked_still_binds(release):
    for path, before in release["names"].items():
        now = describe_api.arguments(describe_api.find(path))
        if before is None:
            continue
        before, now = ([argument.split() for argument in each] for each in (before, now))
        positional = [[a[:2] for a in each if "positional" in a[1]] for each in (before, now)]
        assert positional[1][: len(positional[0])] == positional[0], path
        assert {a[0] for a in before} <= {a[0] for a in now}, path
        required = [{a[0] for a in each if a[2] == "required"} for each in (before, now)]
        assert required[1] <= required[0], path


def test_the_params_and_the_flags_remain(release):
    for name, keys in release["keys"].items():
        assert set(keys) <= set(describe_api.find(f"estkit.models.{name}"))
    for command, flags in release["flags"].items():
        assert set(flags) <= set(describe_api.flags(command))
