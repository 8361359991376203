"""A type's JSON Schema, as a template reads it and as one must build it."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema


def json_schema_of(schema: Any, *, is_read: bool) -> dict[str, Any]:
    try:
        return TypeAdapter(schema).json_schema(schema_generator=_AsRead if is_read else _AsBuilt)
    except PydanticUserError:
        return {}


class _AsRead(GenerateJsonSchema):
    """An expression reads a model's fields by name as well as by alias, and computed ones too."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        json_schema, model = super().model_schema(schema), schema["cls"]
        if "properties" in json_schema:
            aliases = [field.alias for field in model.model_fields.values() if field.alias]
            for name in (*model.model_fields, *model.model_computed_fields, *aliases):
                json_schema["properties"].setdefault(name, {})
        return json_schema


class _AsBuilt(GenerateJsonSchema):
    """Says nothing of a model that takes other keys than its JSON Schema lists."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        model = schema["cls"]
        validators = model.__pydantic_decorators__.model_validators.values()
        if any(validator.info.mode != "after" for validator in validators) or any(
            field.validation_alias for field in model.model_fields.values()
        ):
            return {}
        return super().model_schema(schema)
