"""Pretrained BERT encoders: where they come from, how they split text, and what they compute."""

FOLDER = "pretrained"  # in a model directory
