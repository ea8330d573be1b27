"""An option that an error names, as it is typed on the command line."""

import shlex
from itertools import chain

from equirec.errors import Option

_FLAGS = {"k": "-k", "n": "-n", "workbook": "--data", "floors": "--floor"}


def as_flag(option: Option) -> str:
    """Such as `--missing rating=0`, quoted so that a shell takes it as it stands."""
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    match option:
        case (_, None | True):
            words = [flag]
        case ("as_published", False):
            words = ["--corrected"]
        case ("columns", dict(headers)):
            pairs = ((f"--{role}-column", h) for role, each in headers.items() for h in _all(each))
            words = list(chain(*pairs))
        case (_, dict(codes)):
            pairs = ((flag, f"{column}={c}") for column, each in codes.items() for c in _all(each))
            words = list(chain(*pairs))
        case (_, value):
            words = [word for each in _all(value) for word in (flag, each)]
    return shlex.join(words)


def _all(value: object) -> list[str]:
    """A list stands for a flag that is repeated."""
    return list(map(str, value if isinstance(value, list) else [value]))
