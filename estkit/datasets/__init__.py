"""Data that ships with estkit. Each folder's README credits its makers."""

from pathlib import Path

JAPANESE_VOWELS = Path(__file__).parent / "japanese_vowels"
