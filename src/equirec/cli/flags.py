"""An option that an error names, as it is typed on the command line."""

import shlex

from equirec.errors import Option

_FLAGS = {"k": "-k", "n": "-n", "workbook": "--data", "data": "--ratings"}


def as_flag(option: Option) -> str:
    """Such as `--missing rating=0`, quoted so that a shell takes it as it stands."""
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    match option:
        case (_, None | True):
            words = [flag]
        case ("as_published", False):
            words = ["--corrected"]
        case ("columns", dict(headers)):
            words = [word for role, h in headers.items() for word in (f"--{role}-column", str(h))]
        case (_, dict(codes)):
            words = [word for column, code in codes.items() for word in (flag, f"{column}={code}")]
        case (_, value):
            words = [flag, str(value)]
    return shlex.join(words)
