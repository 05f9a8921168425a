"""Scores a model's predictions in NumPy: metrics, curves, intervals and the best threshold."""
