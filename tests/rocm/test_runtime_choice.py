"""Which HIP runtime a ROCm build uses. `make check-hip` puts that build in GRIDWARP_PACKAGE."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

REPORT = """
import gridwarp
def runtimes():
    print(sorted({line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}))
runtimes()
print(gridwarp.info()["unavailable"].get("rocm", "the GPU runtime has a device"))
runtimes()
"""


def report(*folders):
    # Without `site`, an editable install cannot put its own package first.
    path = [*folders, os.environ["GRIDWARP_PACKAGE"], *site.getsitepackages()]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    output = subprocess.check_output([sys.executable, "-S", "-c", REPORT], env=variables, text=True)
    return output.splitlines()


def test_the_systems_runtime_is_opened_on_first_use():
    before, reason, after = report()
    assert before == "[]"
    assert reason.startswith("the GPU runtime")
    assert after.count("libamdhip64") == 1


def test_pytorchs_runtime_is_the_only_one_even_if_gridwarp_comes_first(tmp_path):
    bundled = shutil.copy(Path(report()[2].strip("[']")), tmp_path / "libamdhip64.so")
    (tmp_path / "torch.py").write_text(f"import ctypes\nctypes.CDLL({str(bundled)!r})")
    before, reason, after = report(tmp_path)
    assert (before, after) == ("[]", str([str(bundled)]))
    assert reason.startswith("the GPU runtime")
