"""`parley chat`, with a model of its own and with a server's."""

import fcntl
import json
import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

import pytest

from tests.e2e.server.harness import PATIENCE
from tests.e2e.server.language import QUESTION

BRIEFLY = ("--temperature", 0, "--max-tokens", 8)
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


@pytest.fixture(params=["local", "server"])
def chat(request, chat_dir):
    """The command's first arguments."""
    if request.param == "local":
        return ["chat", "--model", chat_dir, "--threads", 1]
    return ["chat", "--server", request.getfixturevalue("chat_server").address]


class Terminal:
    def __init__(self, *command):
        self.screen, program_end = pty.openpty()
        self.unread = b""
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=program_end,
            stdout=program_end,
            stderr=program_end,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(program_end)

    def expect(self, pattern):
        """Returns what was shown up to the pattern's end."""
        while not (found := re.search(pattern.encode(), self.unread)):
            assert select.select([self.screen], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.screen, 4096)
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown.decode(errors="replace")

    def type(self, keys):
        """As a person does: once the program waits."""
        while Path(f"/proc/{self.process.pid}/stat").read_text().split()[2] in "RD":
            time.sleep(0.005)
        os.write(self.screen, keys.encode())

    def enter(self, keys):
        self.type(keys + "\r")
        return self.expect(r"\n>>> ")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


def test_one_prompt_gets_one_answer(parley, chat):
    answer = parley(*chat, *BRIEFLY, QUESTION).stdout
    assert re.fullmatch(r"[^\n]*Paris[^\n]*\n", answer)
    assert parley(*chat, *BRIEFLY, "-", stdin=QUESTION.encode()).stdout == answer


def test_piped_lines_are_turns_and_commands(parley, chat):
    lines = [QUESTION, "/stats", "And of\\\nItaly?", "/undo", "/undo", "/undo", QUESTION, "/stats"]
    done = parley(*chat, *BRIEFLY, "--system", "Be brief.", stdin="\n".join(lines).encode())
    first, second, again = done.stdout.splitlines()
    assert "Paris" in first and second != first == again
    assert done.stderr.count("nothing to undo") == 1
    before, after = re.findall(r"Session: (\d+) tokens; turns: 1", done.stderr)
    assert before == after != "0"
    assert "/help" in parley(*chat, stdin=b"/what\n", status=1).stderr


def test_a_schema_is_followed_and_its_control_characters_stay_text(parley, chat, tmp_path):
    text = "a\x9b2J\u202eb"
    (tmp_path / "schema.json").write_text(json.dumps({"const": text}))
    shown = parley(*chat, "--json-schema", tmp_path / "schema.json", "Hi").stdout
    assert shown.isascii() and json.loads(shown) == text


def test_a_text_only_model_refuses_media(parley, chat, sample):
    assert "audio" in parley(*chat, "--audio", sample.path, "Hi", status=1).stderr
    assert "absent.png" in parley(*chat, "--image", "absent.png", "Hi", status=1).stderr


def test_editing_history_and_ctrl_c_on_a_terminal(parley, chat):
    with Terminal(parley, *chat, "--temperature", 0, "--max-tokens", 8) as terminal:
        terminal.expect(">>> ")
        assert "/undo" in terminal.enter("/hep" + LEFT + "l")
        terminal.type("dropé")
        terminal.expect("dropé")
        terminal.type(CTRL_C)
        terminal.expect(">>> ")
        assert "Paris" in terminal.enter(QUESTION)
        assert "forgotten" in terminal.enter("/undo")
        assert "Paris" in terminal.enter(UP + UP)
        terminal.type(CTRL_D)
        assert terminal.process.wait(PATIENCE) == 0

    endless = json.dumps({"type": "array", "items": {"type": "integer"}, "minItems": 2000})
    with Terminal(parley, *chat, "--json-schema", endless) as terminal:
        terminal.expect(">>> ")
        for _ in range(2):
            terminal.type("Count.\r")
            terminal.expect(r"\n\[")
            terminal.type(CTRL_C)
            assert "Stopped" in terminal.expect(">>> ")
        assert "nothing to undo" in terminal.enter("/undo")
