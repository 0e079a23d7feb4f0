"""Takes files out of wheels that are checked against their hash and never installed."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """An empty folder beside `folder`, so that what is renamed from it appears whole."""
    work = folder.with_name(folder.name + ".unfinished")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    yield work
    shutil.rmtree(work)


def unpack(wheel: str, sha256: str, into: Path, only: str = "", platform: str = "") -> None:
    """`only` is the start of the names to take. `platform` replaces this machine's tags."""
    with tempfile.TemporaryDirectory(dir=into) as name:
        requirements = Path(name, "requirements.txt")
        requirements.write_text(f"{wheel} --hash=sha256:{sha256}")
        pip = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-deps"]
        pip += ["--only-binary=:all:", "--require-hashes", f"--requirement={requirements}"]
        pip += [f"--platform={platform}"] if platform else []
        if subprocess.run([*pip, f"--dest={name}"], check=False).returncode != 0:
            sys.exit(f"cannot download {wheel}; run the command again")
        with zipfile.ZipFile(next(Path(name).glob("*.whl"))) as archive:
            archive.extractall(into, [n for n in archive.namelist() if n.startswith(only)])
