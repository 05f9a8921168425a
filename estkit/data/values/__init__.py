"""Conversions of one Arrow column, as any format delivers it, to the type that a model needs."""
