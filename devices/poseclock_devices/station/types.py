"""The types and constants that the station's modules share."""

from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel, ConfigDict

Role = Literal["gym", "owner"]

VERSION = version("poseclock")


class ApiError(Exception):
    """A rejected request, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
