import subprocess

import soundfile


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
