"""Comparing models whole."""

from dataclasses import fields

import numpy as np
import polars as pl

from equirec.storable import STORED_NAMES


def laid_out(value):
    """As plain values, which do not show which arrays are shared."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if type(value) in STORED_NAMES:
        return {field.name: laid_out(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: laid_out(each) for key, each in value.items()}
    return [*map(laid_out, value)] if isinstance(value, tuple | list | pl.Series) else value


def assert_same(model, expected):
    """Every array and field is equal to the bit, so every answer is; and so is the report."""
    is_same = laid_out(model._state()) == laid_out(expected._state())
    assert is_same
    assert model.report.to_json() == expected.report.to_json()
