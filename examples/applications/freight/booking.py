"""The record that is extracted from a booking email. Its descriptions are the only prompt."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Booking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    customer: str = Field(description="The company that books the shipment.")
    reference: str = Field(description="The purchase order reference.")
    weight_kg: int = Field(description="The weight of the shipment in kilograms.")
    handling: Literal["standard", "fragile", "chilled"] = Field(
        description="How the goods must be handled."
    )
