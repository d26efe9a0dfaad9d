"""A model on disk: a card that names its features, and XGBoost's own JSON. Both are only data."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from gnsswatch.store.files import pretty_json, read_limited, read_versioned, write_whole

FORMAT_VERSION = 1

_CARD, _BOOSTER = "model.json", "booster.json"


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    version: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    pir_window_epochs: Annotated[int, msgspec.Meta(ge=1)] = 10
    training: dict[str, Any] = {}
    """How it was made and how it scored, for people to read."""


def read_model_folder(folder: Path) -> tuple[ModelCard, bytes]:
    return read_versioned(folder / _CARD, ModelCard, FORMAT_VERSION), read_limited(folder / _BOOSTER)


def write_model_folder(folder: Path, card: ModelCard, booster_json: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / _BOOSTER, booster_json)
    write_whole(folder / _CARD, pretty_json(card))
