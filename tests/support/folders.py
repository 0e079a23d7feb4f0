"""The folders of models, which `./dev test` names in variables."""

import os
from pathlib import Path


def folder_in(variable):
    folder = os.environ.get(variable, "")
    assert folder and Path(folder).is_dir(), f"{variable} names no folder; use ./dev test"
    return Path(folder).resolve()
