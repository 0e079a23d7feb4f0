"""Puts NVIDIA's programs into a folder, for tests and benchmarks alone.

python -m scripts.fetch_peers triton FOLDER
python -m scripts.fetch_peers perf-analyzer FOLDER CONDA
"""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

from scripts import wheels

TRITON = (
    "nvidia-pytriton==0.7.0",
    "21f063ff93bb426d0c06b7a55e7eb9efcfe62c0dddd9a908e9877e18710128df",
)
# With NumPy 2, this Triton's Python back end returns empty tensors.
NUMPY = ("numpy==1.26.4", "675d61ffbfa78604709862923189bad94014bef562cc35cf61d3a07bba02a7ed")
PERF_ANALYZER = (
    "perf-analyzer==2.60.0",
    "23ef56b107ae9233e5cf09fbdf508dd9b936a52f1bae2f63f53c8117087b3f25",
)
GLIBC = "sysroot_linux-64=2.39"

RUN_TRITON = """#!/bin/sh
here=$(dirname "$0")
export PATH="$here/bin:$PATH" LD_LIBRARY_PATH="$here/lib"
exec "$here/pytriton/tritonserver/bin/tritonserver" "$@"
"""
RUN_PERF_ANALYZER = """#!/bin/sh
here=$(dirname "$0")
exec "$here/ld-linux-x86-64.so.2" --library-path "$here:$PARLEY_ENV/lib" "$here/program" "$@"
"""


def write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def fetch_triton(folder: Path) -> None:
    """Its Python back end runs on the environment's Python, with a NumPy of its own."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    with wheels.work_folder(folder) as work:
        made = work / "made"
        # The back end ignores PYTHONPATH, and takes the packages of the first python3 on PATH.
        venv.create(made, symlinks=True)
        wheels.unpack(*TRITON, made, platform="manylinux_2_35_x86_64")
        wheels.unpack(*NUMPY, made / f"lib/python{python}/site-packages")
        server = made / "pytriton/tritonserver"
        stub = server / "python_backend_stubs" / python / "triton_python_backend_stub"
        stub.rename(server / "backends/python" / stub.name).chmod(0o755)
        (server / "bin/tritonserver").chmod(0o755)
        library = Path(sys.prefix, f"lib/libpython{python}.so.1.0")
        (made / "lib" / library.name).symlink_to(library)
        write_script(made / "tritonserver", RUN_TRITON)
        made.rename(folder)


def fetch_perf_analyzer(folder: Path, conda: str) -> None:
    """It needs glibc 2.38, which many systems lack, so it runs on conda-forge's."""
    with wheels.work_folder(folder) as work:
        made = work / "made"
        made.mkdir()
        wheels.unpack(*PERF_ANALYZER, work, platform="manylinux_2_38_x86_64")
        (work / "perf_analyzer/bin/perf_analyzer").rename(made / "program").chmod(0o755)
        create = [conda, "create", "--yes", "--prefix", str(work / "glibc"), "--override-channels"]
        if subprocess.run([*create, "--channel", "conda-forge", GLIBC], check=False).returncode:
            sys.exit(f"cannot download {GLIBC}; run the command again")
        for library in (work / "glibc/x86_64-conda-linux-gnu/sysroot/lib64").glob("*.so.*"):
            if library.is_file():
                shutil.copy(library, made)
        write_script(made / "perf_analyzer", RUN_PERF_ANALYZER)
        made.rename(folder)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["triton", name]:
            fetch_triton(Path(name))
        case ["perf-analyzer", name, program]:
            fetch_perf_analyzer(Path(name), program)
        case _:
            sys.exit(__doc__)
