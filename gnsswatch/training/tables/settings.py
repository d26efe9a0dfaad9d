"""What the user may choose about an experiment."""

from dataclasses import dataclass
from enum import StrEnum


class MethodName(StrEnum):
    PIR_PSO_XGBOOST = "pir-pso-xgboost"
    STACK_TABNET = "stack-tabnet"


class FeatureSet(StrEnum):
    PAPER = "paper"
    FIELD = "field"


class Grouping(StrEnum):
    SCENARIO = "scenario"
    TIME = "time"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/training.md describes each, under its flag."""

    method: MethodName = MethodName.PIR_PSO_XGBOOST
    features: FeatureSet = FeatureSet.PAPER
    split: Grouping | None = None
    baselines: bool = True
    seed: int = 0
    window_epochs: int = 10
    folds: int = 5
    particles: int = 12
    iterations: int = 15
    search_rows: int = 50_000
    epochs: int = 20
    shap_rows: int = 2000
    train_rows: int | None = None
    workers: int | None = None
    scheduler: str | None = None
