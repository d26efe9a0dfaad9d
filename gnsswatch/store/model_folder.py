"""A model on disk: a card that names its features, and XGBoost's own JSON. All are only data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gnsswatch.store.files import pretty_json, read_versioned, write_whole

FORMAT_VERSION = 1

BOOSTER, KINDS = "booster.json", "kinds.json"

_CARD = "model.json"


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    version: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    pir_window_epochs: Annotated[int, msgspec.Meta(ge=1)] = 10
    training: dict[str, Any] = {}
    """How it was made and how it scored, for people to read."""


def read_card(folder: Path) -> ModelCard:
    return read_versioned(folder / _CARD, ModelCard, FORMAT_VERSION)


def write_model_folder(folder: Path, card: ModelCard, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_whole(folder / name, content)
    write_whole(folder / _CARD, pretty_json(card))
