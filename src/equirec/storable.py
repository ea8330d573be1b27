"""The classes that a saved model may contain. Loading builds these, and nothing else."""

from collections.abc import Callable
from dataclasses import Field, dataclass, field, replace
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_origin

Class = TypeVar("Class", bound=type)
Part = TypeVar("Part")

STORABLE: dict[str, type] = {}
STORED_NAMES: dict[type, str] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def storable(name: str) -> Callable[[Class], Class]:
    """Make a class a frozen dataclass that model files hold under `name`.

    `name` and the class's fields are part of the file format; its Python name is not. Fields may
    be JSON values, tuples, dicts with text keys, numeric arrays, Polars series of text, and
    other storable classes. Opening a file checks each field against its annotation.

    `Annotated[Floats, "f8[users+1,k]"]` gives an array's dtype and sizes, and `"[users]"` a
    sequence's length or a number's value. A size takes its value where it first appears. `users`
    and `items` keep it throughout the file, and any other name within that object and its later
    fields. Three sizes also say whose a value is, and so what erasing a user removes: `users`;
    `entries`, each of which belongs to the user that the object's `users` or `starts` gives; and
    `groups`, which its `codes` point to.
    """
    if not isinstance(name, str):
        raise TypeError('Give the name that model files will use, as in @storable("Name").')

    def register(cls: Class) -> Class:
        if STORABLE.setdefault(name, cls) is not cls:
            raise TypeError(f"Model files already use the name {name!r} for {STORABLE[name]}.")
        STORED_NAMES[cls] = name
        dataclass(frozen=True, eq=False)(cls)
        return cls

    return register


def shape_of(field: Field[Any]) -> tuple[str, str] | None:
    """The dtype, which only an array has, and the sizes."""
    if get_origin(field.type) is not Annotated:
        return None
    dtype, _, sizes = get_args(field.type)[1].rstrip("]").partition("[")
    return dtype, sizes


def replace_keeping(part: Part, cached: tuple[str, ...], **changes: Any) -> Part:
    """As `dataclasses.replace`, with those `cached` properties that the changes leave true."""
    changed = replace(part, **changes)  # type: ignore[type-var]
    vars(changed).update({name: vars(part)[name] for name in cached if name in vars(part)})
    return changed
