"""The cache of clang-tidy's results must never hide a finding."""

import json
import shutil
import subprocess

from scripts.lint import ROOT, Tidy

CLEAN = "inline int* Nothing() { return nullptr; }\n"


def test_a_pass_is_kept_until_an_input_changes(tmp_path, capsys):
    build = tmp_path / "build"
    build.mkdir()
    source, header = tmp_path / "a.cc", tmp_path / "a.h"
    source.write_text('#include "a.h"\n')
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    command = f"x86_64-conda-linux-gnu-g++ -MD -MF a.d -c {source} -o a.o"
    (build / "build.ninja").write_text(
        f"rule cc\n command = {command}\n depfile = a.d\n deps = gcc\nbuild a.o: cc {source}\n"
    )
    entry = {"directory": str(build), "command": command, "file": str(source), "output": "a.o"}
    (build / "compile_commands.json").write_text(json.dumps([entry]))

    def check(text):
        header.write_text(text)
        subprocess.run(["ninja", "-C", build], check=True, capture_output=True)
        return Tidy(tmp_path, tmp_path / "cache").check("a.cc"), capsys.readouterr().out

    passed, output = check(CLEAN)
    assert passed
    assert "clang-tidy a.cc" in output
    for _ in range(2):
        passed, output = check(CLEAN.replace("nullptr", "0"))
        assert not passed
        assert "modernize-use-nullptr" in output
    assert check(CLEAN) == (True, "")
    (tmp_path / ".clang-tidy").write_text(
        "{Checks: modernize-use-trailing-return-type, WarningsAsErrors: '*', HeaderFilterRegex: a}"
    )
    assert not check(CLEAN)[0]
    assert not Tidy(tmp_path, tmp_path / "cache").check("unbuilt.cc")
