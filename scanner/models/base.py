"""The two kinds of model: strict for what users send, and tolerant for what is stored or answered."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from hscube.errors import InputError


class Tolerant(BaseModel):
    """A frozen model that passes over unknown keys, so that it can read what another release wrote."""

    model_config = ConfigDict(extra="ignore", frozen=True, allow_inf_nan=False)


class Strict(BaseModel):
    """A frozen model that refuses unknown keys, so that a typing error is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Return the first few faults in one line, each with the name of its setting."""
    lines = []
    for fault in error.errors()[:3]:
        place = [str(part) for part in fault["loc"]]
        if not any(part.startswith("literal[") for part in place):  # a union's other branch has said more
            name = ".".join(part for part in place if "[" not in part)
            lines.append(": ".join(filter(None, [name, fault["msg"].removeprefix("Value error, ")])))
    return "; ".join(lines)


def validated[Model: BaseModel](model: type[Model], options: Mapping[str, Any]) -> Model:
    """Make `model` of the options that were given, or refuse them in one line."""
    try:
        return model(**{name: value for name, value in options.items() if value not in (None, ())})
    except ValidationError as error:
        raise InputError(explain(error)) from None
