"""The error for a request that is turned away with some status other than 400."""

from __future__ import annotations

from collections.abc import Mapping
from typing import final


@final
class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
