"""The options that several commands share, and how an option is typed as a flag."""

import shlex
from collections.abc import Callable, Mapping
from functools import reduce, wraps
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import click

from equirec.errors import InputError, Option
from equirec.fairness.lists.options import parse_floors
from equirec.options import GroupLoss, Objective, RunOptions, Split, Target, as_providers
from equirec.reading.options import OPTION_NAMES, Layout, Role

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class SeveralGroups(click.Command):
    """Reads `--group gender age` as `--group gender --group age`, once the table is given.

    The same goes for `--providers`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for argument in args:
            flag = [each for each in spelled[-2:-1] if each in ("--group", "--providers")]
            is_more = not argument.startswith("-") and not args[0].startswith("-")
            spelled += [*flag * is_more, argument]
        return super().parse_args(ctx, spelled)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda result, add: add(result), reversed(options), command)


def choice_of(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document instead of tables."
)


out_option = click.option(
    "--out", required=True, type=Path, metavar="DIR", help="Where to write the result."
)
report_option = click.option("--out", metavar="DIR", help="Write report.json and report.html here.")
users_option = click.option(
    "--users", metavar="FILE", help="A user column, and attributes to group by."
)
resamples_option = click.option(
    "--resamples", default=1000, help="How many resamples the intervals rest on."
)
scheduler_option = click.option(
    "--scheduler", metavar="URL", help="Do the work on the Dask cluster with this scheduler."
)
group_loss_option = click.option(
    "--group-loss",
    type=choice_of(GroupLoss),
    default=RunOptions.group_loss,
    help="On ratings: count each user once in a group's loss, or each rating.",
)
title_option = click.option(
    "--title", help="What the report is about. By default, the files' names."
)
seed_option = click.option(
    "--seed", default=RunOptions.seed, help="The same seed gives the same result."
)


def group_option(required: bool) -> Any:
    return click.option(
        "--group",
        required=required,
        multiple=True,
        metavar="SPEC...",
        help="Who to compare: gender, gender+age, age:18,35,50, 95-5, clusters:4, ... Several "
        "are levelled at once." + " Ratings need it." * (not required),
    )


def _limit_option(name: str, when: str) -> Decorator:
    about = f"Exit with 1 if {when}."
    return click.option(f"--fail-{name}", metavar="PERCENT", type=click.FloatRange(0), help=about)


fail_above_option = _limit_option(
    "above", "a gap is larger or, for ratings, a clear difference in mean error"
)
fail_worse_option = _limit_option(
    "worse", "a group got worse than under --baseline by more than this"
)
fail_shortfall_option = _limit_option(
    "shortfall", "more of all exposure would have to move to meet providers' targets"
)


repair_options = together(
    out_option,
    users_option,
    click.option(
        "--items", metavar="FILE", help="An item column, and any name, tags (a|b|c) and providers."
    ),
    click.option(
        "--objective",
        type=choice_of(Objective),
        default=RunOptions.objective,
        help="Level the groups' losses, or give everyone the least loss.",
    ),
    click.option(
        "--tolerance",
        metavar="GAP%|R_GRP",
        help="On ratings: accept a gap such as 5%, or this much R_grp, and gain accuracy.",
    ),
    click.option(
        "--max-harm",
        type=float,
        metavar="PERCENT",
        default=RunOptions.max_harm,
        help="Let a group be served this much worse than by the base, for more fairness.",
    ),
    group_loss_option,
    click.option(
        "--split",
        type=choice_of(Split),
        help="Hold out rows at random, or each user's latest. The default is time for "
        "interactions with timestamps, and else random.",
    ),
    click.option(
        "--folds", default=RunOptions.folds, help="On ratings: folds for out-of-fold predictions."
    ),
    seed_option,
    fail_above_option,
    title_option,
)


providers_option = click.option(
    "--providers",
    metavar="SPEC...",
    multiple=True,
    callback=lambda context, option, specs: as_providers(specs),
    help="Who gets the exposure: columns of --items such as seller brand, item (each item alone; "
    "the default), or 80-20 (the most popular fifth against the rest).",
)
target_option = click.option(
    "--target",
    type=choice_of(Target),
    default="demand",
    help="A provider is due its share of the history, its share of the items, or an equal share.",
)
visits_option = click.option(
    "--visits",
    metavar="auto|none|COLUMN",
    default="auto",
    help="How often each user is shown a list: by their recent active days, once, or by a column "
    "of --users.",
)

# What `rerank` shares with a run on interactions.
reranking_options = together(
    click.option("-n", default=10, help="The length of a list, up to 200."),
    providers_option,
    target_option,
    click.option(
        "--floor",
        "floors",
        metavar="COLUMN=VALUE:PERCENT",
        multiple=True,
        callback=lambda context, option, texts: parse_floors(texts) or None,
        help="The least share of exposure for some items: size=small:25%, or new:5% for those "
        "with under five users. Can be repeated.",
    ),
    visits_option,
    click.option(
        "--spend",
        type=float,
        metavar="PERCENT",
        help="The percent of the gain in list quality that is traded for providers' exposure. The "
        "default is 50 with --providers, and else what keeps their shortfall from rising.",
    ),
    click.option("--repeats", is_flag=True, help="Let a list hold what its user has had before."),
)


def require_limits(fail_above: float | None, options: Mapping[str, Any], *needed: str) -> None:
    """Refuse, before any work, a limit on a gap that will not be measured."""
    for name in needed if fail_above is not None else ():
        if not options[name]:
            raise InputError(Option("fail_above"), " needs ", Option(name), ".")


def _declared_missing(
    context: click.Context, option: click.Parameter, settings: tuple[str, ...]
) -> dict[str, list[str]]:
    missing: dict[str, list[str]] = {}
    for setting in settings:
        column, _, value = setting.partition("=")
        if not column.strip() or not value.strip():
            raise click.BadParameter(f"write COLUMN=VALUE, such as age=-1, not {setting!r}.")
        missing.setdefault(column.strip(), []).append(value)
    return missing


def _types_option(name: str, help: str) -> Decorator:
    return click.option(f"--{name}", metavar="TYPE,...", multiple=True, help=help)


_with_options = together(
    click.option(
        "--scale",
        metavar="LOW:HIGH",
        help="The lowest and highest rating. By default, read from the data.",
    ),
    click.option(
        "--missing",
        metavar="COLUMN=VALUE",
        multiple=True,
        callback=_declared_missing,
        help="A code that means 'no value', such as age=-1 or rating=0. Can be repeated.",
    ),
    *(
        click.option(
            f"--{role}-column",
            metavar="HEADER",
            multiple=True,
            help=f"The header or number of the {role} column, if it is not recognised.",
        )
        for role in get_args(Role)
    ),
    click.option(
        "--layout",
        type=click.Choice(get_args(Layout)),
        help="One rating a row, or a users × items sheet. By default, told from the header.",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        multiple=True,
        help="A workbook's sheet to read. Can be repeated.",
    ),
    click.option("--encoding", help="The files' encoding, such as cp1252. By default, detected."),
    click.option("--delimiter", help="What separates cells, such as ';'. By default, detected."),
    click.option(
        "--time-format",
        metavar="FORMAT",
        help="How timestamps are written, such as %d/%m/%Y, if that is ambiguous.",
    ),
)
type_options = together(
    _types_option("positive", "Every type of event that shows interest, if not plain English."),
    _types_option("negative", "The types that take interest back, as a return does."),
)
# `recommend` has a --min-rating of its own, so this one is passed on under another name.
goal_options = together(
    type_options,
    _types_option("goal", "The types to predict and judge by. The others remain evidence."),
    click.option(
        "--min-rating",
        "least",
        type=float,
        metavar="X",
        help="Take ratings of at least X as interactions, and leave the others out.",
    ),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand the command one argument, `reading`, for `load(**reading)`."""

    @wraps(command)
    def with_reading(*arguments: Any, **options: Any) -> Any:
        headers = {role: options.pop(f"{role}_column") for role in get_args(Role)}
        options["columns"] = {role: header for role, header in headers.items() if header}
        names = (name for name in OPTION_NAMES if name != "min_rating")
        given = {name: value for name in names if (value := options.pop(name, None))}
        if (least := options.pop("least", None)) is not None:
            given["min_rating"] = least
        return command(*arguments, reading=given, **options)

    return _with_options(with_reading)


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
