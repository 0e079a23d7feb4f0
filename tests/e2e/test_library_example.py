import json
import subprocess

import soundfile

from tests.support.folders import folder_in


def test_the_example_prints_the_words(parley, model_dir, sample):
    pcm, rate = soundfile.read(sample.path, dtype="int16")
    done = subprocess.run(
        [parley.path.with_name("recognize_example"), model_dir, str(rate)],
        input=pcm.tobytes(),
        capture_output=True,
        timeout=300,
        check=True,
    )
    texts = [line.split("\t")[1] for line in done.stdout.decode().splitlines()]
    assert " ".join(texts).split() == sample.text.split()


def test_the_routing_example_prints_subtitles_and_a_call(parley, model_dir, sample):
    program = parley.path.with_name("route_call_example")
    command = [program, model_dir, folder_in("PARLEY_TEST_LLM"), sample.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    subtitles, arguments = done.stdout.split("route ")
    flags = ["--model", model_dir, "--format", "srt"]
    assert subtitles == parley("transcribe", sample.path, *flags).stdout
    assert json.loads(arguments) in ({"desk": "billing"}, {"desk": "travel"})
