"""What a mapping's file may say. docs/reference/mappings.md explains each key."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from writer.mapping.formats import FormatName
from writer.mapping.mistakes import suggestion
from writer.mapping.outcome import ColumnType

T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Word = Annotated[T, BeforeValidator(lambda value: _folded(value) if isinstance(value, str) else value)]
Scalar = bool | int | float | str


def _folded(word: str) -> str:
    return word.strip().lower().replace("-", "_")


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)

    @classmethod
    def longhand(cls, value: object) -> object:
        """The table that a value given in its place stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        given = given if isinstance(given, dict) else cls.longhand(given)
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        table = {}
        for spelling, value in given.items():
            key = _folded(spelling)
            if key not in known:
                misplaced = "move it above the first [table] heading" if key in Spec.model_fields else None
                hint = misplaced or suggestion(key, known, f"the keys here are {', '.join(known)}")
                raise ValueError(f"unknown key {spelling}; {hint}")
            if key in table:
                raise ValueError(f"{key} is set twice; remove one")
            table[key] = value
        return table


class Sourced(Table):
    path: OneOrMore[str] = []  # The first that the payload has.

    @classmethod
    def longhand(cls, value: object) -> object:
        return {"path": value}


class FieldSpec(Sourced):
    type: Word[ColumnType] = "float"
    unit: str | None = Field(default=None, pattern=r"^[^\x00-\x1f]{1,40}$")
    scale: float = 1
    offset: float = 0
    decimal: Literal[".", ","] | None = None
    words: dict[str, Scalar] = {}
    null: OneOrMore[Scalar] = []
    split: str | None = Field(default=None, min_length=1)
    part: int = 0
    or_text: str | None = None


class TimeSpec(Sourced):
    format: str = "auto"
    plus: OneOrMore[str] = []
    plus_unit: Word[Literal["s", "ms", "us", "ns"]] | float = "s"


class Test(Table):
    one_of: OneOrMore[Scalar] | None = Field(default=None, alias="is")
    none_of: OneOrMore[Scalar] = Field(default=[], alias="not")
    like: OneOrMore[str] = []
    exists: bool | None = None

    @classmethod
    def longhand(cls, value: object) -> object:
        return {"is": value}


class Rule(Table):
    devices: OneOrMore[str] = []
    sensors: OneOrMore[str] = []
    since: datetime | date | None = None
    until: datetime | date | None = None
    zone: str | None = None
    fields: dict[str, FieldSpec] = {}


class ShapeSpec(Table):
    topic: OneOrMore[str] = []
    type: OneOrMore[str] = []
    when: dict[str, Test] = {}
    priority: int = 0
    format: Word[FormatName] = "json"
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    assign: str = Field(default="=", min_length=1, max_length=1)
    header: bool | tuple[str, ...] = False
    rows: str | None = None
    keep: dict[str, Test] = {}
    time: TimeSpec | None = None
    device: str | None = None
    sensor: OneOrMore[str] | None = None
    id: OneOrMore[str] | None = None
    fields: dict[str, FieldSpec] = {}
    ignore: OneOrMore[str] = []
    rest: bool | OneOrMore[str] = False


class Example(Table):
    topic: str
    payload: str
    device: str | None = None
    received_at: AwareDatetime | None = None
    rows: list[dict[str, Any]] = []
    dead_letters: int = 0


class Spec(ShapeSpec):
    version: Literal[1] = 1
    name: str | None = None
    zone: str | None = None
    shapes: list[ShapeSpec] = []
    rules: list[Rule] = []
    examples: list[Example] = []
