"""The version that pickled graphs and features carry."""

from typing import Any


def check_format(state: dict[str, Any], newest: int) -> None:
    if state["format"] > newest:
        raise ValueError(f"this pickle has format {state['format']}, which needs a newer fastppr")
