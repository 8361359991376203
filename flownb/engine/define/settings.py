"""The model under each built-in's settings. It is apart, as importing pydantic is slow."""

from pydantic import BaseModel, ConfigDict


class BuiltInSettings(BaseModel):
    """Settings whose validator is built on first use, which keeps the import quick."""

    model_config = ConfigDict(defer_build=True, extra="forbid", arbitrary_types_allowed=True)
