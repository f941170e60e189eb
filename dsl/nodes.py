"""The base of the nodes of both trees."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(eq_default=False, frozen_default=True)
class Frozen:
    """Each subclass is a frozen dataclass whose instances equal only themselves."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)
