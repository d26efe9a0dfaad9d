"""Saying what to install, before any long work."""

from importlib.util import find_spec

from gnsswatch.core.errors import InputError

_MODULES = {
    "train": ("sklearn", "imblearn", "skops"),
    "deep": ("torch", "pytorch_tabnet", "shap", "sklearn", "imblearn", "skops"),
}


def missing_modules(extra: str) -> list[str]:
    return [module for module in _MODULES[extra] if find_spec(module) is None]


def how_to_install(extra: str) -> str:
    return f"Install the {extra} extra: pip install '.[{extra}]' in gnsswatch's folder."


def require_extra(extra: str, purpose: str) -> None:
    if missing := missing_modules(extra):
        raise InputError(f"{purpose} needs {', '.join(missing)}. {how_to_install(extra)}")
