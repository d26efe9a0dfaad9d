"""A folder name for each of many recordings."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

_SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")
_MAX_NAME_BYTES = 200


def run_names(recordings: Iterable[Path]) -> dict[Path, str]:
    """The file's name without its suffix, after as many of its folders as it takes to tell it from others.

    A recording that is given twice, as a pattern gives the two files of SigMF, is named once.
    """
    once: dict[str, Path] = {}
    for path in recordings:
        once.setdefault(os.path.realpath(path.with_suffix("") if path.suffix in _SIGMF_PAIR else path), path)
    parts = {path: _parts(path) for path in once.values()}
    # Some file systems do not tell upper case from lower.
    namesakes: dict[str, list[Path]] = {}
    for path, its in parts.items():
        namesakes.setdefault(its[-1].casefold(), []).append(path)
    wanted: dict[Path, str] = {}
    for paths in namesakes.values():
        places = len({parts[path][:-1] for path in paths})
        depth = next(n for n in itertools.count(1) if len({parts[path][-n:-1] for path in paths}) == places)
        names = {path: "-".join(parts[path][-depth:]) for path in paths}
        uses = Counter(names.values())
        wanted |= {path: name + path.suffix * (uses[name] > 1) for path, name in names.items()}
    return _numbered({path: wanted[path] for path in parts})


def _parts(path: Path) -> tuple[str, ...]:
    """`a.2027-01-04` keeps its ending, which is no file type, and so does a folder."""
    whole = Path(os.path.normpath(path.absolute()))
    has_type = any(map(str.isalpha, whole.suffix)) and not os.path.isdir(whole)  # noqa: PTH112 (never raises)
    return (*whole.parent.parts[1:], whole.stem if has_type else whole.name)


def _numbered(wanted: dict[Path, str]) -> dict[Path, str]:
    names, taken = {}, set[str]()
    for path, name in wanted.items():
        base = os.fsencode(name)[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".") or "run"
        choices = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        names[path] = next(choice for choice in choices if choice.casefold() not in taken)
        taken.add(names[path].casefold())
    return names
