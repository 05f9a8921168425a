"""Decides what each column holds and what the task is, in two passes over the data."""

from estkit.data.inference.survey import infer_schema

__all__ = ["infer_schema"]
