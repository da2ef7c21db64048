"""Typed records that are stored as JSON. Each is validated once, where its file is read."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Annotated, Any, ClassVar, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    StrictFloat,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from bench.core.errors import InputError
from bench.core.text import label
from bench.core.warning import ResultWarning

Json: TypeAlias = dict[str, Any]

LARGEST_SCORE = 1e300  # so that sums of scores do not overflow


def _finite_or_none(value: float | None) -> float | None:
    return value if value is not None and abs(value) < 1e308 else None


Flag: TypeAlias = StrictBool
Count: TypeAlias = Annotated[int, Field(strict=True, ge=0, le=2**63)]
# None where it was not measured, or is not finite.
Number: TypeAlias = Annotated[StrictFloat | None, AfterValidator(_finite_or_none)]
Probability: TypeAlias = Annotated[
    Number, WithJsonSchema({"type": ["number", "null"], "minimum": 0, "maximum": 1})
]
# One seed's value. JSON has no NaN, so a file holds null in its place.
Score: TypeAlias = Annotated[
    StrictFloat,
    BeforeValidator(lambda value: math.nan if value is None else value),
    WithJsonSchema({"type": ["number", "null"]}),
]
Interval: TypeAlias = tuple[Score, Score]


def one_of(*words: str) -> WithJsonSchema:
    """A schema that lists a field's values. It is not enforced: version 1 reports may hold others."""
    return WithJsonSchema({"enum": list(words)})


class Record(BaseModel):
    """A frozen record. Keys that it does not know are kept, since a later release may have added them.

    A null stands for the field's default. A value of the wrong type is an error, except in a `LENIENT`
    field, which then has its default too.
    """

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    LENIENT: ClassVar[tuple[str, ...]] = ()  # fields that users' code may fill with any value
    OPEN: ClassVar[bool] = False  # whether keys beyond the fields are part of the format
    OPTIONAL: ClassVar[tuple[str, ...]] = ()  # keys that a complete file of the current version may lack
    STRICT: ClassVar[tuple[str, ...]] = ()  # fields that must be valid even where `parse` is lenient

    @classmethod
    def parse(cls, content: object, source: str, *, lenient: bool = False) -> Self:
        """Validates decoded JSON. `lenient` treats every field as `LENIENT`, except the `STRICT` ones.

        Raises:
            InputError: The content is invalid. The message names `source` and the first bad key.
        """
        try:
            return cls.model_validate(content, context=lenient)
        except ValidationError as error:
            fault = error.errors()[0]
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])[1:]
        wanted = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if fault["type"] in ("model_type", "dict_type", "dataclass_type"):
            wanted = "must be an object"
        cause = "is missing" if fault["type"] == "missing" else f"{wanted}, not {fault['input']!r:.60}"
        raise InputError(f"{source} is damaged: {f'`{key:.200}`' if key else 'its content'} {cause}.")

    def to_dict(self) -> Json:
        return json_safe(self.model_dump(warnings=False))

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def extras(self) -> Json:
        """The keys that are not fields."""
        return self.model_extra or {}

    @model_validator(mode="wrap")
    @classmethod
    def _with_defaults(
        cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        try:
            return validate(given)
        except ValidationError as error:
            if not isinstance(given, dict):
                raise
            at_fault = {fault["loc"][0] for fault in error.errors() if fault["loc"]}
        unusable = {
            key
            for key, field in cls.model_fields.items()
            if key in at_fault
            and not field.is_required()
            and (given.get(key) is None or key in cls.LENIENT or (info.context and key not in cls.STRICT))
        }
        return validate({key: value for key, value in given.items() if key not in unusable})


def finite(text: str) -> float | None:
    """Parses a float for `json.loads`, with None for NaN and infinity."""
    return value if math.isfinite(value := float(text)) else None


def json_safe(value: Any) -> Any:
    """A value as JSON can hold it: None for NaN and infinity, lists for arrays, and a function's name."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, Record | ResultWarning):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type) and not callable(value):
        return json_safe(asdict(value))
    return label(value)


def dumps(content: Json) -> str:
    # ASCII alone, so that every terminal, pipe and locale passes it on unchanged.
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def canonical(value: Any) -> str:
    """Text that is equal for equal values, NaN included, so that they can be grouped and hashed."""
    return json.dumps(json_safe(value), sort_keys=True)
