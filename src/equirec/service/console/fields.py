"""The forms' fields by name, so that a page and an error call each one the same."""

import tomllib
from importlib.resources import files
from typing import Any

from equirec.errors import Option
from equirec.service.wording import RUN_FIELDS, flattened, of_project

FIELDS = tomllib.loads(files(__package__).joinpath("fields.toml").read_text("utf-8"))


def as_entered(options: dict[str, Any]) -> dict[str, Any]:
    """A run's options, with several providers and any floors as the text of their fields."""
    entered = dict(options)
    if isinstance(providers := options.get("providers"), list):
        entered["providers"] = "; ".join(providers)
    if (floors := options.get("floors")) is not None:
        entered["floors"] = (
            "; ".join(f"{name}:{least:g}%" for name, least in floors.items()) or None
        )
    return entered


def as_label(option: Option) -> str:
    """Such as `“rating=0” under the upload's “Missing values”`: what to enter, and where."""
    values: dict[str, object] = {}
    for name, value in flattened(option):
        values[name] = f"{values[name]}; {value}" if name in values else value
    return of_project(option) or " and ".join(_entry(*entry) for entry in values.items())


def _entry(name: str, value: object) -> str:
    field = FIELDS.get(name, {"label": name})
    label = f"“{field['label']}”"
    if value is None:
        return label
    if isinstance(value, bool):
        return f"{label} {'ticked' if value else 'unticked'}"
    form = "" if name in RUN_FIELDS else "the upload's "
    return f"“{field.get('choices', {}).get(str(value), value)}” under {form}{label}"
