"""The record's JSON form, described to pydantic."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, get_type_hints

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema


class Shape(TypedDict):
    """In pixels from the top-left corner. The outline's last point repeats its first."""

    box: list[float]
    outline: list[list[float]] | None


class RimWidths(TypedDict):
    """In disc diameters. `clock` and `anatomical` run from 1 to 12 o'clock."""

    inferior: float
    superior: float
    nasal: float | None
    temporal: float | None
    clock: list[float]
    anatomical: NotRequired[list[float] | None]


_NESTED: dict[str, Any] = {"Outline": Shape, "Rim": RimWidths, "Point": tuple[float, float]}


def record_schema(
    result: Any, kinds: Mapping[str, Any], handler: GetCoreSchemaHandler
) -> CoreSchema:
    """Validates a `result` or its JSON object to the former, and serialises it to the latter."""
    hints, members = get_type_hints(result), {}
    for name, kind in kinds.items():
        nested = _NESTED.get(kind.__name__)
        member = handler.generate_schema(nested | None if nested else hints[name])
        members[name] = core_schema.typed_dict_field(member)
    as_json = core_schema.typed_dict_schema(members, ref=result.__name__)

    def validate(value: Any, check: core_schema.ValidatorFunctionWrapHandler) -> Any:
        return value if isinstance(value, result) else result.from_dict(check(value))

    serialise = core_schema.plain_serializer_function_ser_schema(result.to_dict)
    return core_schema.no_info_wrap_validator_function(validate, as_json, serialization=serialise)
