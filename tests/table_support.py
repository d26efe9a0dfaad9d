"""Made-up tables of observables."""

import numpy as np
import pandas as pd

from gnsswatch.core.records import OBSERVABLE_NAMES, OBSERVATION


def stretch(rng, prn, start_s, labels, scenario="one"):
    """An attack shows in `PC`, by its class."""
    count = len(labels)
    table = pd.DataFrame({name: rng.normal(100, 5, count) for name in OBSERVABLE_NAMES})
    table["PRN"], table["RX"] = prn, (start_s + np.arange(count) / 50).round(2) % 604_800
    table["TOW"] = table.RX - rng.uniform(0.07, 0.071, count)
    table["PC"] += 60 * np.asarray(labels)
    precise = table.astype({name: OBSERVATION[name] for name in OBSERVABLE_NAMES}).astype(float)
    return precise.assign(PRN=prn, Output=labels, scenario=scenario)


def campaign(seed=0, scenarios=16, rows=40):
    rng = np.random.default_rng(seed)
    parts = []
    for number in range(scenarios):
        start_s, labels = rng.integers(1000, 600_000), np.repeat([0, number % 4], rows // 2)
        parts += [stretch(rng, prn, start_s, labels, f"s{number:02}") for prn in (3, 17)]
    return pd.concat(parts, ignore_index=True)


def saved(table, path, **options):
    write = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[path.suffix.lower()]
    write(path, index=False, **options)
    return path
