"""A list's rules as people type them, in a command or a form. It imports nothing heavy."""

import re
from collections.abc import Sequence
from typing import Any

from equirec.errors import InputError, Option

FORMS = {
    "where": "NAME=VALUE",
    "cap": "NAME=COUNT",
    "boost": "NAME=VALUE:FACTOR",
    "pin": "PLACE=ID",
}


def parse_rule(rule: str, texts: Sequence[str]) -> Any:
    """One of FORMS, as `recommend` takes it. A condition may also have !=, <= or >=."""
    found: Any = [] if rule == "boost" else {}
    for text in texts:
        try:
            if rule == "boost":
                condition, by = text.rsplit(":", 1)
                found.append({"where": _with_condition({}, condition), "by": float(by)})
            elif rule == "where":
                _with_condition(found, text)
            else:
                name, value = (part.strip() for part in text.split("=", 1))
                found[name] = int(value) if rule == "cap" else value
        except ValueError:
            form = FORMS[rule] + " (or with !=, <= or >=)" * (rule == "where")
            raise InputError(Option(rule), f" is written as {form}, not {text!r}.") from None
    if rule in ("cap", "pin") and len(found) < len(texts):
        raise InputError(Option(rule), " names one thing twice.")
    return found or None


def _with_condition(where: dict[str, Any], text: str) -> dict[str, Any]:
    name, sign, value = re.split(r"\s*(<=|>=|!=|=)\s*", text, maxsplit=1)
    condition = where.setdefault(name, {})
    if sign in ("<=", ">="):
        key, tighter = ("max", min) if sign == "<=" else ("min", max)
        condition[key] = tighter(float(value), condition.get(key, float(value)))
    else:
        condition.setdefault("in" if sign == "=" else "not", []).append(value)
    return where
