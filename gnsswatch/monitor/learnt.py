"""What the streaming stages have learnt, as plain data. It goes by name, so a stage may change."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from gnsswatch.features.jumps import Mark
from gnsswatch.features.sky_time import SkyTime

_VALUE_TYPES = {kind.__name__: kind for kind in (SkyTime, Mark)}
_STAGES = ("gnsswatch.features.", "gnsswatch.detector.")
_NUMBERS = (bool, int, float, np.generic)


def _members(stage: object) -> dict[str, Any]:
    return stage if isinstance(stage, dict) else vars(stage)


def _is_stage(value: object) -> bool:
    return type(value).__module__.startswith(_STAGES) and hasattr(value, "__dict__")


def snapshot(stage: object) -> dict[str, Any]:
    """A copy of the numbers in a stage, or in a dictionary of stages. It is quick, and `plain` is not."""
    kept: dict[str, Any] = {}
    for attribute, value in _members(stage).items():
        name = attribute.lstrip("_")
        if isinstance(value, np.ndarray):
            kept[name] = np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)
        elif isinstance(value, (*_NUMBERS, *_VALUE_TYPES.values())):
            kept[name] = value
        elif isinstance(value, list | deque) and all(isinstance(item, _NUMBERS) for item in value):
            kept[name] = list(value)
        elif _is_stage(value):
            kept[name] = snapshot(value)
    return kept


def plain(value: Any) -> Any:
    """As JSON can hold it: records by field, and NaN and the infinities as text."""
    if isinstance(value, np.ndarray | np.generic):
        names = value.dtype.names
        return {name: plain(value[name]) for name in names} if names else plain(value.tolist())  # type: ignore[index]
    if type(value) in _VALUE_TYPES.values():
        fields = msgspec.to_builtins(value, enc_hook=lambda numbers: numbers.tolist())
        return {"type": type(value).__name__, "value": plain(fields)}
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def restore(stage: object, saved: Any) -> list[str]:
    """Returns the names that were not saved, which keep their values. Raises `ValueError` or `TypeError`."""
    return list(_restore(_members(stage), _as(saved, dict[str, Any])))


def _as(saved: Any, kind: Any) -> Any:
    return msgspec.convert(saved, kind, strict=False, dec_hook=lambda _, items: np.array(items, np.float64))


def _restore(members: dict[str, Any], saved: dict[str, Any]) -> Iterator[str]:
    for attribute, fresh in members.items():
        name = attribute.lstrip("_")
        if name not in saved:
            if isinstance(fresh, np.ndarray):
                yield name
        elif isinstance(fresh, np.ndarray):
            yield from _restore_array(name, fresh, saved[name])
        elif isinstance(fresh, bool | int | float):
            members[attribute] = _as(saved[name], type(fresh))
        elif isinstance(fresh, list | deque):
            fresh.clear()
            fresh.extend(_as(saved[name], list[bool | float]))
        elif _is_stage(fresh):
            yield from restore(fresh, saved[name])
        elif fresh is None and (kind := _VALUE_TYPES.get(_as(saved[name], dict[str, Any]).get("type"))):
            members[attribute] = _as(saved[name].get("value"), kind)


def _restore_array(name: str, array: np.ndarray[Any, Any], saved: Any) -> Iterator[str]:
    if names := array.dtype.names:
        yield from restore({field: array[field] for field in names}, saved)
    elif (values := np.array(saved, np.float64)).shape != array.shape:
        yield name
    elif array.dtype.kind == "i" and not ((values >= 0) & (values < np.iinfo(array.dtype).max)).all():
        raise ValueError(f"{name} is not a count")  # the kernels index by counts, and check no bounds
    else:
        array[...] = values
