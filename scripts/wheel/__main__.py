"""Packs a finished build as a wheel, and prints its path. Run it through `./dev wheel`."""

import base64
import csv
import hashlib
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from scripts.wheel import licences
from scripts.wheel.backend import ROOT, metadata, stem
from scripts.wheel.libraries import Bundle

TAG = "cp310-abi3-manylinux_2_28_x86_64"


def stage(top: Path) -> None:
    build, env, package = ROOT / "build", Path(os.environ["PARLEY_ENV"]), top / "parley"
    shutil.copytree(ROOT / "python/parley", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "python/_parley_program.py", top)
    binaries = {module: package / module.name for module in build.glob("python/parley/*.so")}
    binaries[build / "bin/parley"] = package / "bin/parley"
    libraries = Bundle(env, build).copy(binaries, package / "lib")

    info = top / f"{stem()}.dist-info"
    licences.write(info / "licenses", env.resolve(), libraries)
    (info / "METADATA").write_text(metadata(), encoding="utf-8")
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: parley\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    )
    (info / "entry_points.txt").write_text("[console_scripts]\nparley = _parley_program:main\n")


def pack(top: Path, wheel: Path) -> None:
    files = sorted(file for file in top.rglob("*") if file.is_file())
    record = top / f"{stem()}.dist-info/RECORD"
    with record.open("w", newline="") as text:
        rows = csv.writer(text, lineterminator="\n")
        for file in files:
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest())
            checksum = f"sha256={digest.decode().rstrip('=')}"
            rows.writerow([file.relative_to(top), checksum, file.stat().st_size])
        rows.writerow([record.relative_to(top), "", ""])
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in [*files, record]:
            archive.write(file, file.relative_to(top))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem()}-{TAG}.whl"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        stage(Path(scratch, "top"))
        pack(Path(scratch, "top"), Path(scratch, wheel.name))
        Path(scratch, wheel.name).replace(wheel)
    print(wheel)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
