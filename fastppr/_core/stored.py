"""What pickled graphs and features share: a version, and a way to reach a new process."""

import pickle
from multiprocessing.context import get_spawning_popen
from typing import Any


def check_format(state: dict[str, Any], newest: int) -> None:
    if state["format"] > newest:
        raise ValueError(f"this pickle has format {state['format']}, which needs a newer fastppr")


def for_any_process(state: Any) -> Any:
    """Something that unpickles as `state`, whose tensors were made only to be pickled.

    torch gives a starting process a handle to each tensor's memory, and those of such tensors are
    closed before it has started. So it gets their bytes instead.
    """
    return state if get_spawning_popen() is None else _ByValue(state)


class _ByValue:
    def __init__(self, state: Any) -> None:
        self._state = state

    def __reduce__(self) -> Any:
        return pickle.loads, (pickle.dumps(self._state),)
