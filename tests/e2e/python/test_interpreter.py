"""Signals, forks and exits, each in a process of its own. A hang fails by its timeout."""

import os
import signal

import pytest

from tests.support.file_server import FileServer
from tests.support.mock_hub import MockHub, tiny_checkpoint

# Work that would take hours, or for ever.
ENDLESS = {
    "batch": "list(parley.Recognizer(MODEL).transcribe_many(itertools.repeat(SAMPLE)))",
    "answer": "s = parley.Engine(LLM).session()\n"
    "while True: s.clone().generate('Hi', logit_bias={2: -99})",
    "stream": "s = parley.Recognizer(MODEL).stream(16000)\nwhile True: s.push(AUDIO)",
    "load": "while True: parley.Recognizer(MODEL)",
    "pipe": "parley.Recognizer(MODEL).transcribe(f'/dev/fd/{os.pipe()[0]}')",
}
PRELUDE = """
import itertools, os, sys, threading, time
import parley
AUDIO = parley.read_audio(SAMPLE)
"""


@pytest.fixture(autouse=True)
def warm_cache(recognizer, engine):
    """So that the scripts reach their work soon."""


@pytest.mark.parametrize("work", ENDLESS)
def test_ctrl_c_ends_any_wait(start_script, sample, work):
    process = start_script(f"""{PRELUDE}
threading.Timer(1, print, ["busy"]).start()
try:
    exec(compile({ENDLESS[work]!r}, "work", "exec"))
except KeyboardInterrupt:
    print(parley.transcribe(SAMPLE, model=MODEL))
""")
    assert process.stdout.readline() == "busy\n"
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, output.strip()) == (0, sample.text), errors


@pytest.mark.parametrize("work", ENDLESS)
def test_the_interpreter_exits_with_work_under_way(script, work):
    code = f"""{PRELUDE}
for _ in range(3):
    threading.Thread(target=exec, args=[{ENDLESS[work]!r}, dict(globals())], daemon=True).start()
time.sleep(1)
print("bye")
sys.exit(7)
"""
    assert script(code, status=7) == "bye\n"


def test_more_calls_at_once_than_there_are_descriptors(script):
    code = """
        import asyncio, resource, tempfile
        import parley

        async def main(path):
            calls = [parley.transcribe_async(path, model=MODEL) for _ in range(400)]
            return {result.duration for result in await asyncio.gather(*calls)}

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            parley.Audio(parley.read_audio(SAMPLE).samples[:8000], 16000).save(file.name)
            print(asyncio.run(main(file.name)))
    """
    assert script(code) == "{0.5}\n"


def test_a_fork_works_before_any_use_and_is_refused_after(script, sample):
    output = script("""
        import os, sys, warnings
        import parley

        def in_child(*calls):
            if os.fork() == 0:
                for call in calls:
                    try:
                        print(call())
                    except RuntimeError as error:
                        print("spawn" in str(error))
                sys.exit(5)
            print(os.waitstatus_to_exitcode(os.wait()[1]))

        hear = lambda: parley.transcribe(SAMPLE, model=MODEL)
        in_child(hear)
        recognizer = parley.Recognizer(MODEL)
        stream = recognizer.stream(16000)
        batch = recognizer.transcribe_many([SAMPLE] * 100)
        next(batch)
        session = parley.Engine(LLM).session()
        answer = session.generate("Hi", stream=True, max_tokens=50)
        in_child(hear, lambda: stream.push(b""), session.state, batch.__next__, answer.__next__)
        print(len(list(batch)), bool("".join(answer)))
    """)
    assert output.splitlines() == [sample.text, "5", *["True"] * 5, "5", "99 True"]


def test_a_download_shows_progress_and_continues_after_ctrl_c(start_script, tmp_path):
    with FileServer() as storage, MockHub(storage) as hub:
        hub.publish("acme/tiny", tiny_checkpoint())
        storage.hold_at = 300_000
        process = start_script(
            """
            import parley
            for _ in range(2):
                try:
                    parley.Engine("acme/tiny", progress=True)
                except KeyboardInterrupt:
                    print("stopped")
                except OSError:
                    print("the weights are noise")
            """,
            HF_ENDPOINT=hub.url,
            HF_HOME=str(tmp_path),
        )
        assert storage.held.wait(60)
        os.kill(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "stopped\n"
        storage.release.set()
        output, errors = process.communicate(timeout=60)
    assert output == "the weights are noise\n", errors
    assert "downloading" in errors
    assert storage.starts[0] == 0 and storage.starts[1] > 0
