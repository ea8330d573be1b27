"""Rows and options as callers send them, and what makes one valid."""

import re
from collections import defaultdict
from dataclasses import fields
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired, Self, TypeVar, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    TypeAdapter,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from equirec.data.events import EventTypes
from equirec.data.ids import cell_text
from equirec.fairness.lists.options import USUAL_BASE, RerankOptions
from equirec.models.ranking.recommenders import RANKERS
from equirec.models.ratings import RECOMMENDERS
from equirec.options import MAX_GROUPINGS, Period, RankBy, RunOptions
from equirec.pipeline.rules import MAX_BOOSTS
from equirec.reading.options import ReadingOptions
from equirec.service.errors import Fault, InvalidFields, invalid_field
from equirec.service.settings import MAX_ARMS, MAX_FIELDS, MAX_ID, MAX_LIST, MAX_PAIRS, MAX_TEXT
from equirec.service.store.keys import Role
from equirec.service.store.projects import ProjectKind

OPTIONS: dict[ProjectKind, Any] = {"ratings": RunOptions, "interactions": RerankOptions}
BASES: dict[ProjectKind, list[str]] = {
    "ratings": list(RECOMMENDERS),
    "interactions": [USUAL_BASE, *sorted(RANKERS.keys() - {USUAL_BASE})],
}
"""Only the built-in recommenders: a class named over HTTP would be code to run."""


Parsed = TypeVar("Parsed")

NO_NUL = r"^[^\x00]*$"
_PROJECT_ID = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_CODE = r"^[^=]+=.+$"
_LIST_ID = r"^[0-7][0-9a-f]{15}$"
_PATTERNS = {
    _LIST_ID: "Give the `list` of an earlier reply",
    NO_NUL: "Text cannot hold a NUL character",
    _PROJECT_ID: "Use a letter or digit, then up to 63 more, with dots, dashes or underscores",
    _CODE: "Write a column and its code, such as rating=0",
}
_UPLOADED_ROLES = ("user", "item", "rating", "timestamp", "count", "type", "name", "tags")
STRICT = ConfigDict(extra="forbid", strict=True)


def example(**fields: Any) -> ConfigDict:
    """For the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


def _number_as_text(value: Any) -> Any:
    return cell_text(value) if type(value) in (int, float) else value


def _date_as_seconds(value: Any) -> Any:
    if not isinstance(value, str) or "-" not in value:
        return value
    moment = datetime.fromisoformat(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _with_commas(value: Any) -> Any:
    return (",".join(map(str, value)) or None) if isinstance(value, list) else value


def _ascending(scale: list[float]) -> list[float]:
    if scale[0] >= scale[1]:
        raise ValueError("the lowest rating comes first, and must be below the highest")
    return scale


Text = Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=NO_NUL)]
Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ID, pattern=NO_NUL)
]
Specs = Annotated[list[Label], Field(max_length=MAX_GROUPINGS)]
Id = Annotated[Label, BeforeValidator(_number_as_text)]
Number = Annotated[float, Field(ge=-1e12, le=1e12, allow_inf_nan=False)]
Instant = Annotated[Number, BeforeValidator(_date_as_seconds, Number | str)]
Types = Annotated[Text | None, BeforeValidator(_with_commas, list[Label] | Text | None)]
Scalar = Text | bool | int | Annotated[float, Field(allow_inf_nan=False)] | None
Attributes = Annotated[dict[Label, Scalar], Field(max_length=MAX_FIELDS)]
_Code = Annotated[str, StringConstraints(pattern=_CODE)]
_Scale = Annotated[list[Number], Field(min_length=2, max_length=2), AfterValidator(_ascending)]
ListId = Annotated[str, StringConstraints(pattern=_LIST_ID)]
Placement = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=NO_NUL)]
Repeat = Annotated[Literal["live"] | None, Field(description="Start from the live run's options.")]
ProjectId = Annotated[str, StringConstraints(pattern=_PROJECT_ID)]


@with_config(STRICT)
class UserRow(TypedDict):
    """A field or attribute that is left out keeps its stored value. Null removes an attribute."""

    user: Id
    attributes: NotRequired[Attributes]


@with_config(STRICT)
class ItemRow(TypedDict):
    """A field or attribute that is left out keeps its stored value. Null removes an attribute."""

    item: Id
    name: NotRequired[Text | None]
    tags: NotRequired[Annotated[list[Label], Field(max_length=MAX_FIELDS)]]
    attributes: NotRequired[Attributes]
    available: NotRequired[bool]


@with_config(STRICT)
class Pair(TypedDict):
    user: Id
    item: Id


@with_config(STRICT)
class RatingRow(Pair):
    """`timestamp` is Unix seconds or ISO 8601. An older rating never replaces a newer one."""

    rating: Number
    timestamp: NotRequired[Instant | None]


@with_config(STRICT)
class EventRow(Pair):
    """A click, play or purchase. One user, item, `timestamp` and `type` is stored once."""

    timestamp: NotRequired[Instant | None]
    list: NotRequired[ListId | None]
    count: NotRequired[Annotated[float, Field(gt=0, le=1e12)] | None]
    type: NotRequired[Id | None]
    rating: NotRequired[Number | None]


@with_config(STRICT)
class ImpressionRow(TypedDict):
    """A list that another ranker made, best first. `timestamp` is when it was shown."""

    user: Id
    items: Annotated[list[Id], Field(max_length=MAX_LIST)]
    timestamp: NotRequired[Annotated[Instant, Field(ge=0, le=4e9)] | None]
    placement: NotRequired[Placement | None]


class EventSettings(BaseModel):
    """As the commands' options. `goal` counts from the next run, and the rest for later events."""

    model_config = STRICT | example(goal=["purchase"])

    positive: Types = None
    negative: Types = None
    goal: Types = None
    min_rating: Number | None = None
    keep_days: int = Field(90, ge=1, le=36_500, description="How long impressions are kept.")


class NewProject(EventSettings):
    """Without a scale any rating is accepted, and each run reads the scale from the data."""

    model_config = STRICT | example(id="music", scale=[1, 5])

    id: ProjectId
    scale: _Scale | None = None
    name: Text | None = None
    kind: ProjectKind = Field(
        "ratings", description="`interactions` are clicks, plays or purchases."
    )

    @model_validator(mode="after")
    def _scale_is_of_ratings(self) -> Self:
        if self.scale and self.kind != "ratings":
            raise ValueError("a project of interactions has no scale")
        if self.kind == "ratings" and self.model_fields_set & EventSettings.model_fields.keys():
            raise ValueError("only a project of interactions has types of event")
        EventTypes.of(self.positive, self.negative, self.goal)
        return self


@with_config(STRICT)
class Candidate(TypedDict):
    """As in a file, one whose score is null or NaN is left out, and a repeat's best one counts."""

    item: Id
    score: Annotated[Number | None, BeforeValidator(lambda x: None if x != x else x)]


def _form_of(candidates: Any) -> str:
    """Else a fault in one form would be reported as a fault of the other."""
    is_scored = isinstance(candidates, list) and any(isinstance(c, dict) for c in candidates)
    return "scored" if is_scored else "ids"


_Ids = Annotated[list[Id], Field(max_length=MAX_PAIRS), Tag("ids")]
_Scored = Annotated[list[Candidate], Field(max_length=MAX_PAIRS), Tag("scored")]
_Candidates = Annotated[_Ids | _Scored, Discriminator(_form_of)]
_ABOUT_CANDIDATES = "Ids, best first; or items with your ranker's scores."
Ids = Annotated[tuple[Id, ...], Field(max_length=MAX_LIST, strict=False)]
_Values = Scalar | Annotated[list[Scalar], Field(max_length=MAX_LIST)]
_Condition = _Values | dict[Literal["min", "max", "in", "not"], _Values]
Where = Annotated[dict[Label, _Condition], Field(max_length=MAX_FIELDS)]


@with_config(STRICT)
class Boost(TypedDict):
    where: Where
    by: Number


def _several(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


class Showing(BaseModel):
    """What every request for a list may say of how it is shown."""

    placement: Placement | None = Field(None, description="A label, such as `home`.")
    log: bool = Field(True, description="False for a preview, which is no impression.")
    after: ListId | None = Field(None, description="A list's id, for its next page.")


class ListQuery(Showing):
    model_config = ConfigDict(frozen=True)

    n: int = Field(10, ge=1, le=MAX_LIST, description="The most items to return.")
    tag: Annotated[tuple[Label, ...], BeforeValidator(_several)] = Field(
        (), max_length=MAX_FIELDS, strict=False, description="Only items with any of these tags."
    )
    exclude: tuple[Text, ...] = Field(
        (), max_length=MAX_LIST, description="Items to leave out: repeat it, or use commas."
    )
    rank_by: RankBy = Field("relevance", description="`rating` sorts by prediction alone.")
    min_rating: Number | None = Field(None, description="The lowest prediction to list.")
    explain: bool = Field(False, description="Give each row its reasons, as `because`.")

    def of(self, user: str | None = None, **more: Any) -> "ListRequest":
        """The request that this is short for."""
        split = (item for text in self.exclude for item in text.split(","))
        given: Any = vars(self) | {"user": user, "exclude": (*self.exclude, *split)}
        return ListRequest.model_construct(**given | more)


class ListRequest(ListQuery):
    """Any list. Every field may be left out."""

    model_config = STRICT | example(session=["42", "43"], cap={"seller": 2})

    user: Id | None = None
    visitor: Id | None = Field(
        None, description="Without a user: an id for the log and experiments."
    )
    session: Ids = Field((), description="Items just seen, oldest first. They are not stored.")
    like: Ids = Field((), description="A product page's item, or a basket's.")
    candidates: _Candidates | None = Field(None, description=_ABOUT_CANDIDATES)
    rescore: bool = Field(False, description="Order them by the model, and not by your ranking.")
    exclude: Ids = Field((), description="Items to leave out.")
    where: Where | None = Field(None, description='Such as `{"price": {"max": 20}}`.')
    cap: dict[Label, int] | None = Field(
        None, max_length=MAX_BOOSTS, description="The most items with one value of an attribute."
    )
    pin: dict[str, Id] | None = Field(None, max_length=MAX_LIST, description="Items by place.")
    boost: list[Boost] | None = Field(None, max_length=MAX_BOOSTS)


class Candidates(Showing):
    model_config = STRICT | example(user="7", candidates=["42", "43", "44"], n=2)

    user: Id
    candidates: _Candidates = Field(description=_ABOUT_CANDIDATES)
    n: int | None = Field(None, ge=1, le=MAX_PAIRS, description="By default, all of them.")
    rescore: bool = Field(False, description="Order them by the model, and not by your ranking.")

    def in_full(self) -> ListRequest:
        given: Any = vars(self) | {"n": self.n or len(self.candidates) or 1}
        return ListRequest.model_construct(**given)


class NewKey(BaseModel):
    model_config = STRICT | example(project="music", role="read")

    project: ProjectId | None = Field(description="Null gives the role in every project.")
    role: Role
    name: Text | None = None


class FairnessQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    group: Specs = Field([], description="Can be repeated. By default, the live run's.")
    period: Period = "day"
    placement: Placement | None = None
    run: Label | None = None
    start: datetime | None = Field(None, alias="from", description="A date or a time, in UTC.")
    end: datetime | None = Field(None, alias="to", description="A date counts to its end.")

    @field_validator("end", mode="before")
    @classmethod
    def _whole_day(cls, value: Any) -> Any:
        return f"{value}T23:59:59.999999" if re.fullmatch(r"\d+-\d+-\d+", str(value)) else value

    @property
    def span(self) -> tuple[int, int]:
        """In microseconds."""
        start, end = (
            round(1e6 * at.replace(tzinfo=at.tzinfo or UTC).timestamp()) if at else default
            for at, default in ((self.start, 0), (self.end, 2**62))
        )
        return start, end


class Arm(BaseModel):
    model_config = STRICT

    run: Label | None = Field(None, description="By default, the live one.")
    variant: Literal["fair", "base"] = "fair"


class NewExperiment(BaseModel):
    model_config = STRICT | example(arms={"control": {"variant": "base"}, "fair": {}})

    arms: dict[Placement, Arm] = Field(min_length=2, max_length=MAX_ARMS)
    shares: list[Annotated[float, Field(ge=1e-3, le=1e6)]] | None = None

    @model_validator(mode="after")
    def _a_share_for_each_arm(self) -> Self:
        if self.shares is not None and len(self.shares) != len(self.arms):
            raise ValueError("give one share for each arm")
        return self


def _reading_fields() -> dict[str, Any]:
    given = {field.name: (field.type, field.default) for field in fields(ReadingOptions)}
    del given["columns"], given["goal"]
    given |= dict.fromkeys(("positive", "negative"), (Text | None, None))
    about = "Such as `1:5`. A project that has no scale takes this one for good."
    given |= {"sheet": (str | None, None), "scale": (str | None, Field(None, description=about))}
    headers = {f"{role}_column": (str | None, None) for role in _UPLOADED_ROLES}
    codes: Any = Field([], description="A code that means 'no value', such as `age=-1`.")
    return given | headers | {"missing": (list[_Code], codes)}


ReadingQuery = create_model(
    "ReadingQuery",
    # A misspelt option would leave the file read wrongly, with no word of it.
    __config__=ConfigDict(extra="forbid"),
    __doc__="How to read a file: the options of the commands, with `_` for `-`.",
    **_reading_fields(),
)


def for_reader(query: BaseModel) -> dict[str, Any]:
    """A `ReadingQuery` as the keywords of `equirec.load`."""
    given = dict(query)
    missing: dict[str, list[str]] = defaultdict(list)
    for column, _, code in (setting.partition("=") for setting in given["missing"]):
        missing[column.strip()].append(code)
    columns = {role: header for role in _UPLOADED_ROLES if (header := given.pop(f"{role}_column"))}
    return given | {"columns": columns, "missing": missing}


def _run_fields() -> dict[str, Any]:
    """Those of either kind of project. A default is null where the two differ."""
    bases = tuple(name for names in BASES.values() for name in names)
    given: dict[str, Any] = {
        field.name: (field.type, field.default)
        for kind in OPTIONS.values()
        for field in fields(kind)
    }
    return given | {
        "group": (Label | Specs | None, None),
        "recommender": (Literal[bases] | None, None),
        "providers": (Label | Specs | None, None),
        "floors": (dict[Label, Number] | None, None),
        "visits": (Label, RerankOptions.visits),
    }


NewRun = create_model(
    "NewRun",
    __config__=STRICT | example(group="gender"),
    __doc__="Those of `equirec run`, by the project's kind. `activate` false holds it back.",
    **_run_fields(),
    activate=(bool, True),
    repeat=(Repeat, None),
)


def parse(adapter: TypeAdapter[Parsed], value: Any) -> Parsed:
    """Validate JSON bytes or Python values, naming the row and field of each fault."""
    try:
        if isinstance(value, bytes):
            return adapter.validate_json(value)
        return adapter.validate_python(value)
    except ValidationError as error:
        raise invalid(error.errors(include_url=False, include_input=False)) from None


def require_once(query: Any, known: dict[str, Any]) -> None:
    """`known` has the type of each parameter. Only those that are lists can be repeated."""
    for name in query:
        if name not in known:
            raise invalid_field(name, f"is unknown. These are known: {', '.join(known) or 'none'}")
        if query.getlist(name)[1:] and get_origin(known[name]) not in (list, tuple):
            raise invalid_field(name, "takes one value, and is given twice")


def invalid(errors: Any) -> InvalidFields:
    """Pydantic's errors as ours: one for each field."""
    faults: dict[tuple[Any, ...], Fault] = {}
    for error in errors[:100]:
        place = list(error["loc"])
        row = place.pop(0) + 1 if place and isinstance(place[0], int) else None
        field = str(place[0]) if place else ""
        pattern = error.get("ctx", {}).get("pattern")
        message = _PATTERNS.get(pattern, error["msg"].removeprefix("Value error, "))
        faults.setdefault((row, field), {"row": row, "field": field, "message": message})
    return InvalidFields(list(faults.values()))


def options_for(kind: ProjectKind, given: dict[str, Any]) -> RunOptions | RerankOptions:
    """From the fields that a caller set. A null stands for the default."""
    given = {name: value for name, value in given.items() if value is not None}
    if foreign := given.keys() - {field.name for field in fields(OPTIONS[kind])}:
        raise invalid_field(min(foreign), f"a project of {kind} has no such option")
    if kind == "ratings" and not given.get("group"):
        raise invalid_field("group", "name the groups whose errors are to be compared")
    if kind == "interactions":
        given.setdefault("recommender", USUAL_BASE)
    options = OPTIONS[kind](**given)
    if options.recommender not in BASES[kind]:
        raise invalid_field("recommender", f"for {kind}, choose from {', '.join(BASES[kind])}")
    return options
