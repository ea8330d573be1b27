"""An option that an error names, as a caller of the API sends it."""

from dataclasses import fields
from typing import Any
from urllib.parse import urlencode

from equirec.errors import Option
from equirec.service.kinds import OPTIONS
from equirec.service.store.database import to_json

RUN_FIELDS = frozenset(field.name for kind in OPTIONS.values() for field in fields(kind))


def as_field(option: Option) -> str:
    """A run's option as a field of its body, such as `"split": "random"`; else a parameter."""
    if option.name in RUN_FIELDS and option.value is not None:
        return f'"{option.name}": {to_json(option.value)}'
    return as_parameter(option)


def as_parameter(option: Option) -> str:
    """Such as `?missing=rating=0`, quoted so that a URL takes it as it stands."""
    if option.value is None:
        return of_project(option) or f"'{option.name}'"
    query = f"?{urlencode(flattened(option), safe='=:,')}"
    return of_project(option) or query + " in the upload's URL" * (option.name not in RUN_FIELDS)


def of_project(option: Option) -> str | None:
    """Words for what the library takes as an option, and the service from the project."""
    match option:
        case ("users" | "items" | "ratings" | "feedback", _):
            return f"the project's {option.name}"
        case ("history", _):
            return "the project's events"
        case ("implicit", _):
            return "a project of the other kind"
        case ("new_project", scale):
            return f"a new project with the scale {scale}, since a project's scale is fixed"
    return None


def flattened(option: Option) -> list[tuple[str, Any]]:
    """The names and values that a query or a form sends for an option."""
    match option:
        case ("columns", dict(headers)):
            return [(f"{role}_column", header) for role, header in headers.items()]
        case (name, dict(given)):
            lists = {key: each if isinstance(each, list) else [each] for key, each in given.items()}
            return [(name, f"{column}={code}") for column in lists for code in lists[column]]
    return [option]
