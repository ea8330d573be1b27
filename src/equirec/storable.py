"""The classes that a saved model may contain. Loading builds these, and nothing else."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def storable(cls: Class) -> Class:
    """Make `cls` a frozen dataclass that can be saved.

    Its fields may be JSON values, tuples, dicts with text keys, numeric arrays, Polars series
    and frames, and other storables. The class's name and fields are part of the file format.
    """
    STORABLE[cls.__name__] = cls
    dataclass(frozen=True, eq=False)(cls)
    return cls
