import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gnsswatch

IMPORTS = "from gnsswatch.core.jit import kernel, step\n"
PROGRAM = """
import sys
from gnsswatch.core.outer import f
print(f(), sum(f.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
"""


@pytest.fixture
def core(tmp_path):
    folder = tmp_path / "gnsswatch" / "core"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(Path(gnsswatch.__file__).with_name("core") / "jit.py", folder)
    (folder / "outer.py").write_text(
        f"{IMPORTS}import numpy as np\nfrom gnsswatch.core.inner import g\n"
        "@kernel\ndef f():\n    return np.full(1, g()).sum()\n"
    )
    (folder / "__pycache__").touch()  # so that not even root can write a cache beside the package
    return folder


def run_with(core, value, cache):
    """The kernel's result, its cache hits, and whether the compiler was loaded."""
    (core / "inner.py").write_text(f"{IMPORTS}@step\ndef g():\n    return {value}\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "XDG_CACHE_HOME": str(cache)}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(command, cwd=core.parents[1], env=environment, text=True).strip()


def test_the_cache_serves_a_read_only_install_and_notices_a_change_to_a_callee(core, tmp_path):
    results = [run_with(core, value, tmp_path / "cache") for value in (1, 1, 2)]
    assert results == ["1 0 True", "1 1 False", "2 0 True"]


def test_with_nowhere_to_write_a_kernel_is_still_compiled(core):
    assert run_with(core, 1, core / "outer.py") == "1 0 True"
