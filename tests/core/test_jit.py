import os
import shutil
import subprocess
import sys
from pathlib import Path

import gnsswatch


def test_the_cache_notices_a_change_to_a_callee_in_another_file(tmp_path):
    core = tmp_path / "gnsswatch" / "core"
    core.mkdir(parents=True)
    (core.parent / "__init__.py").touch()
    shutil.copy(Path(gnsswatch.__file__).with_name("core") / "jit.py", core)
    imports = "from gnsswatch.core.jit import kernel, step\n"
    (core / "outer.py").write_text(
        f"{imports}from gnsswatch.core.inner import g\n@kernel\ndef f():\n    return g()\n"
    )

    def run_with(value):
        (core / "inner.py").write_text(f"{imports}@step\ndef g():\n    return {value}\n")
        program = "from gnsswatch.core.outer import f; print(f(), sum(f.stats.cache_hits.values()))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", program], cwd=tmp_path, env=environment, text=True
        ).split()

    assert [run_with(1), run_with(1), run_with(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
