"""Request bodies, and what makes one valid."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)
from pydantic.alias_generators import to_camel, to_pascal
from pydantic_core import PydanticKnownError, from_json

from equirec.options import MAX_CANDIDATES, MAX_SEED
from equirec.service.errors import Refusal
from equirec.service.rows import NO_NUL, Label
from equirec.service.settings import MAX_ID, MAX_TEXT
from equirec.service.srh.errors import BrokenRules, WrongType
from equirec.service.srh.settings import SCALE

Parsed = TypeVar("Parsed", bound=BaseModel)

_EMAIL = r"^[^@\s\x00]+@[^@\s\x00]+$"
# The clients show these to the people who sign up and rate, on screens in Portuguese.
_RULES = {
    _EMAIL: "deve ser um endereço de e-mail",
    NO_NUL: "não pode conter o caractere nulo",
    "missing": "deve ser preenchido",
    "string_too_short": "deve ter pelo menos {min_length} caractere(s)",
    "string_too_long": "deve ter no máximo {max_length} caracteres",
    "greater_than_equal": "deve ser no mínimo {ge}",
    "less_than_equal": "deve ser no máximo {le}",
}


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticKnownError("float_type")
    return value


_NUMERIC = BeforeValidator(_no_flag)
Id = Annotated[int, Field(gt=-(10**18), lt=10**18), _NUMERIC]
Score = Annotated[float, Field(ge=SCALE[0], le=SCALE[1], allow_inf_nan=False), _NUMERIC]
Login = Annotated[str, StringConstraints(min_length=3, max_length=MAX_ID, pattern=NO_NUL)]
Password = Annotated[str, StringConstraints(min_length=6, max_length=MAX_ID)]
Text = Annotated[str, StringConstraints(min_length=3, max_length=MAX_TEXT, pattern=NO_NUL)]


class Body(BaseModel):
    """Other fields are ignored, because clients send whole replies back."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Credentials(Body):
    login: Login
    password: Password


class Account(Credentials):
    name: Text
    email: Annotated[str, StringConstraints(max_length=MAX_ID, pattern=_EMAIL)]
    old_password: Annotated[str, StringConstraints(max_length=MAX_ID)] | None = None


class ApiUser(Account):
    is_admin: bool


class Project(Body):
    name: Text
    description: Text
    admin_id: Id
    situation: Literal["OPEN", "CLOSED"]
    visible: bool


class Item(Body):
    name: Text
    description: Text
    project_id: Id
    type_item_id: Id | None = None


class Named(Body):
    name: Label


class Attribute(Named):
    value: Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=NO_NUL)]
    type: Literal["TEXT", "NUMBER", "DATE"]


class Algorithm(Named):
    type_recommendation: Literal["COLLABORATIVE", "CONTENT", "HYBRID"]


class ItemRating(Body):
    score: Score
    evaluator_id: Id
    item_id: Id


class RecommendationRating(Body):
    score: Score
    evaluator_id: Id
    recommendation_id: Id


class Run(Body):
    algorithm_id: Id
    project_id: Id
    passing_score: Score
    decimal_precision: Annotated[int, Field(ge=0, le=5), _NUMERIC] = 2
    as_published: bool = False


class Grouping(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal)

    project_id: Id
    algorithm_id: Id
    groups: Annotated[
        list[Annotated[list[Id], Field(min_length=1, fail_fast=True)]],
        Field(min_length=1, fail_fast=True),
    ]


class Adjustment(Grouping):
    list_number: Annotated[int, Field(ge=1, le=MAX_CANDIDATES), _NUMERIC]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), _NUMERIC] = 0


def parse(model: type[Parsed], content: bytes) -> Parsed:
    if not content.strip():
        raise WrongType("The request needs a body.")
    try:
        sent = from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(f"The body is not JSON: {error}.") from None
    if not isinstance(sent, dict):
        raise WrongType("The body must be a JSON object.")
    return validate(model, sent)


def validate(model: type[Parsed], sent: dict[str, Any]) -> Parsed:
    """A null counts as a field left out, and so does the empty text of a form's blank input."""
    try:
        return model.model_validate({k: v for k, v in sent.items() if v not in (None, "")})
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            field, message = str(fault["loc"][0]), fault["msg"]
            if fault["type"] == "literal_error":
                raise Refusal(f"{field}: {message}.") from None
            if fault["type"].endswith(("_type", "_parsing", "_from_float")):
                raise WrongType(f"{field}: {message}.") from None
            bounds = fault.get("ctx", {})
            rule = _RULES.get(bounds.get("pattern", fault["type"]), "tem um valor inválido")
            faults.append((field, rule.format_map(bounds)))
        raise BrokenRules(faults) from None
