"""The [assess] table of a job file."""

from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    NonNegativeInt,
    ValidationInfo,
    model_validator,
)

from cropcube.errors import InputError
from cropcube.job.values import Location, Table, crs_code, located
from cropcube.tables.units import unit_named
from cropcube_models.allocation import DECLARED, Wanted
from cropcube_models.errors import ModelError


def _unit(name: str) -> str:
    try:
        return unit_named(name)
    except InputError as error:
        raise ValueError(str(error)) from None


def _design(text: str, info: ValidationInfo) -> str:
    return text.lower() if text.lower() in DECLARED else located(text, info)


class SampleTable(Table):
    """A sample to draw once for each map. The keys are the options of `cropcube sample`."""

    precision: float | None = None
    size: int | None = None
    accuracy: float = Wanted.accuracy
    per_zone: bool = False
    seed: NonNegativeInt = 0

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.precision, self.size, self.accuracy)

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            _ = self.wanted
        except ModelError as error:
            raise ValueError(str(error)) from None
        return self


class AssessTable(Table):
    """`reference` holds field data or a labelled sample, and may name {site} and {year}."""

    reference: Location | None = None
    label: str | None = None
    datum: str | None = None
    crs: Annotated[str, BeforeValidator(crs_code)] | None = None
    layer: str | None = None
    encoding: str = "utf-8"
    design: Annotated[str, AfterValidator(_design)] | None = None
    unit: Annotated[str, AfterValidator(_unit)] = "ha"
    sample: SampleTable | None = None
