import asyncio
import contextlib
import ctypes
import dataclasses
import io
import json
import pickle
import random
import sys
from array import array

import numpy as np
import pytest
import soundfile

import parley
from tests.support import recordings
from tests.support.recordings import SENTENCE, sentence_as


def test_it_gives_what_the_program_gives(recognizer, transcribe, sample):
    result = recognizer.transcribe(sample.path)
    document = json.loads(transcribe(sample.path, "--format", "json").stdout)
    assert str(result) == result.text == sample.text == document["text"]
    assert result.duration == pytest.approx(document["duration"], abs=0.001)
    for ours, theirs in [
        (result.words, document["words"]),
        (result.segments, document["segments"]),
    ]:
        times = [each[key] for each in theirs for key in ("start", "end")]
        assert [t for each in ours for t in (each.start, each.end)] == pytest.approx(
            times, abs=0.001
        )
    assert result.srt() == transcribe(sample.path, "--format", "srt").stdout
    flags = ("--format", "vtt", "--max-line-width", 20, "--max-lines", 1)
    assert result.vtt(max_line_width=20, max_lines=1) == transcribe(sample.path, *flags).stdout


def test_results_are_plain_values(model_dir, sample):
    result = parley.transcribe(sample.path, model=model_dir)
    assert repr(result).startswith("Transcript('the morning train")
    assert repr(result.words[1]).startswith("Word('morning', 0.")
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(json.dumps(dataclasses.asdict(result)))["text"] == sample.text
    result.words[1].text = "<evening>"
    assert "the &lt;evening&gt; train" in result.vtt()
    result.words[0].start = float("nan")
    with pytest.raises(ValueError, match="a time is nan"):
        result.srt()


def test_each_form_of_audio_gives_the_same_words(recognizer, sample, speech):
    floats = speech / 32768
    with sample.path.open("rb") as file:
        sources = [
            str(sample.path),
            sample.path.read_bytes(),
            bytearray(sample.path.read_bytes()),
            file,
            speech,
            speech.tobytes(),
            memoryview(speech),
            array("h", speech),
            floats,
            floats.astype("f4")[:, None],
            floats[None],
            np.stack([floats, floats * 0], axis=1)[:, 0],
            floats[::-1].copy()[::-1],
            parley.read_audio(sample.path, sample_rate=44100),
        ]
        results = recognizer.transcribe_many(sources, sample_rate=16000)
        assert [result.text for result in results] == [sample.text] * len(sources)
    mulaw = sentence_as("-f", "mulaw")
    assert recognizer.transcribe(mulaw, sample_rate=16000, encoding="mulaw").text == SENTENCE


@pytest.mark.parametrize(
    ("audio", "error", "remedy"),
    [
        (np.zeros((800, 2)), ValueError, r"\(800, 2\).*mean\(axis=1\)"),
        (np.zeros((2, 800)), ValueError, r"mean\(axis=0\)"),
        (np.array(0.5), ValueError, "one channel"),
        (np.full(800, 9000.0), ValueError, "9000.*array / 32768"),
        (np.full(800, np.nan), ValueError, "nan.*within ±1"),
        (np.zeros(800, "i4"), TypeError, "float32.*int16"),
        (np.zeros(800, "u1"), TypeError, "float32.*int16"),
        (np.zeros(800, "c8"), TypeError, "float32.*int16"),
        (np.zeros(800, ">i2"), TypeError, "floats or int16"),
        ([0.0] * 800, TypeError, "list is not audio"),
        (None, TypeError, "pass a path"),
        (io.StringIO("x"), TypeError, "'rb'"),
        ("no such.wav", FileNotFoundError, "no such.wav"),
        ("a\0b", ValueError, "null"),
        ("\udcff.wav", FileNotFoundError, "\ufffd.wav"),
    ],
)
def test_bad_audio_says_what_to_pass(recognizer, audio, error, remedy):
    with pytest.raises(error, match=remedy):
        recognizer.transcribe(audio, sample_rate=16000)


@pytest.mark.parametrize(
    ("options", "error", "remedy"),
    [
        ({}, ValueError, "pass sample_rate"),
        ({"sample_rate": 16}, ValueError, "16; use 1000"),
        ({"sample_rate": 16000.5}, TypeError, "sample_rate.*int"),
        ({"sample_rate": 16000, "langauge": "en"}, TypeError, "no option 'langauge'.*language"),
        ({"sample_rate": 16000, "keywords": "train"}, TypeError, "keywords must be a list"),
        ({"sample_rate": 16000, "language": "de"}, ValueError, "de"),
        ({"sample_rate": 16000, "encoding": "mp3"}, ValueError, "use pcm_s16le"),
    ],
)
def test_bad_options_say_what_to_pass(recognizer, speech, options, error, remedy):
    with pytest.raises(error, match=remedy):
        recognizer.transcribe(speech, **options)


def test_a_bad_model_names_the_cause(model_dir, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        parley.Recognizer(tmp_path / "missing")
    with pytest.raises(ValueError, match="use auto, fp32"):
        parley.Recognizer(model_dir, precision="float16")
    with pytest.raises(ValueError, match="is a speech model"):
        parley.Engine("vosk-model-small-de-0.15")


def test_what_may_have_lost_words_warns_the_caller(recognizer, speech):
    with pytest.warns(UserWarning, match="truncated") as caught:
        result = recognizer.transcribe(sentence_as("-f", "flac")[:-9000])
    assert result.warnings == [str(caught[0].message)] and caught[0].filename == __file__
    with pytest.warns(UserWarning, match="cast from floats"):
        recognizer.transcribe((speech / 32768).astype("i2"), sample_rate=16000)


def test_options_reach_the_recognizer(recognizer, speech):
    video = recordings.speech_on_track_2()
    assert recognizer.transcribe(video, track=2).text == SENTENCE
    right = sentence_as("-af", "pan=stereo|c1=c0", "-f", "flac")
    [segment] = recognizer.transcribe(right, separate_channels=True, alternatives=2).segments
    assert (segment.channel, segment.alternatives[0].text) == (2, SENTENCE)
    listed = recognizer.transcribe(speech, sample_rate=16000, phrases=["station", "[unk]"])
    assert set(listed.text.split()) == {"station", "[unk]"}


def test_a_batch_keeps_its_order_and_survives_a_bad_recording(recognizer, speech, monkeypatch):
    monkeypatch.setattr("parley._recognizer.WINDOW", 3)
    sources = [
        speech,
        "missing",
        speech[:8000],
        np.zeros((9, 9)),
        b"RIFF",
        speech[:4000],
        speech[:0],
    ]
    given = recognizer.transcribe_many(iter(sources), sample_rate=16000, return_exceptions=True)
    kinds = [getattr(result, "duration", type(result)) for result in given]
    assert kinds[:4] + kinds[5:] == [
        len(speech) / 16000,
        FileNotFoundError,
        0.5,
        ValueError,
        0.25,
        0,
    ]
    raising = recognizer.transcribe_many(sources, sample_rate=16000)
    assert next(raising).text
    with pytest.raises(FileNotFoundError):
        next(raising)
    with pytest.raises(TypeError, match="list of recordings"):
        recognizer.transcribe_many("one.wav")


def test_an_iterable_is_read_in_windows_and_its_error_comes_in_turn(
    recognizer, speech, monkeypatch
):
    monkeypatch.setattr("parley._recognizer.WINDOW_BYTES", 40_000)
    taken = []

    def clips():
        for number in range(5):
            taken.append(number)
            yield speech[:4000]
        raise KeyError("the data set")

    results = recognizer.transcribe_many(clips(), sample_rate=16000)
    assert next(results) and taken == [0, 1, 2]
    assert [next(results).duration for _ in range(4)] == [0.25] * 4
    with pytest.raises(KeyError):
        next(results)


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_gives_the_words_however_it_is_cut(recognizer, sample, speech, seed):
    chance = random.Random(seed)
    chunks = np.split(speech, sorted(chance.sample(range(len(speech)), 30)))
    forms = [lambda x: x, lambda x: x.tobytes(), lambda x: x / 32768, lambda x: bytearray(x)]
    with recognizer.stream(sample_rate=16000) as stream:
        heard = [each for chunk in chunks for each in stream.push(chance.choice(forms)(chunk))]
    assert stream.text == stream.finish().text == sample.text
    assert stream.transcript.duration == pytest.approx(len(speech) / 16000)
    assert any(not each.final and each.text.startswith("the morning") for each in heard)


def test_chunks_that_are_not_awaited_give_each_final_result_once(recognizer, sample, speech):
    stream = recognizer.stream(16000, endpoint_silence_ms=200)
    heard = [each for chunk in np.array_split(speech, 80) for each in stream.push_nowait(chunk)]
    heard += stream.flush()
    assert " ".join(each.text for each in heard if each.final) == stream.text == sample.text
    with pytest.raises(RuntimeError, match="wait"):
        stream.push_nowait(np.tile(speech, 20))
        for _ in range(100_000):
            stream.push_nowait(speech[:0])
    assert stream.finish().text.count("mountains") == 21


def test_a_finish_that_was_given_up_can_be_repeated(recognizer, sample, speech):
    async def main():
        stream = recognizer.stream(16000)
        stream.push_nowait(np.tile(speech, 5))
        while True:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(stream.finish_async(), 0.002)

    assert asyncio.run(main()).text.count("mountains") == 5


def test_a_stream_reads_bytes_as_the_server_does(recognizer):
    with recognizer.stream(16000) as stream:
        wav = sentence_as("-ac", "2", "-f", "wav")
        for at in range(0, len(wav), 999):
            stream.push(ctypes.create_string_buffer(wav[at : at + 999], len(wav[at : at + 999])))
    assert stream.text == SENTENCE
    for options, cause in [("f32le", "pcm_f32le"), ("mulaw", "mulaw"), ("mp3", "(?i)mp3")]:
        with pytest.raises(ValueError, match=cause), recognizer.stream(16000) as stream:
            stream.push(sentence_as("-f", options))
    with pytest.raises(ValueError, match="header has 16000 Hz"):
        recognizer.stream(8000).push(wav)


def test_a_stream_outlives_bad_chunks_and_its_recognizer(model_dir, speech):
    stream = parley.Recognizer(model_dir).stream(16000, partial=False)
    assert stream.push(speech[:20000]) == []
    with pytest.raises(ValueError, match="one channel"):
        stream.push(np.zeros((9, 2)))
    with pytest.raises(ValueError, match="8000 Hz"):
        stream.push(parley.Audio(array("f", [0]), 8000))
    stream.push(speech[20000:44800])
    assert [each.text for each in stream.flush()] == [SENTENCE]
    stream.close()
    with pytest.raises(ValueError, match="has ended"):
        stream.push(speech)
    assert stream.closed and stream.finish().text == SENTENCE


def test_the_async_forms_run_side_by_side(recognizer, model_dir, sample, speech):
    async def live():
        async with recognizer.stream(16000) as stream:
            for chunk in np.array_split(speech, 20):
                await stream.push_async(chunk)
        return stream.transcript

    async def batch():
        return [each async for each in recognizer.transcribe_many_async([sample.path] * 2)][1]

    async def main():
        endless = asyncio.create_task(
            recognizer.transcribe_async(np.tile(speech, 300), sample_rate=16000)
        )
        one = parley.transcribe_async(await parley.read_audio_async(sample.path), model=model_dir)
        results = await asyncio.gather(one, batch(), *(live() for _ in range(8)))
        endless.cancel()
        with pytest.raises(asyncio.CancelledError):
            await endless
        return {result.text for result in results}

    for _ in range(2):  # each has a loop of its own
        assert asyncio.run(main()) == {sample.text}


def test_a_long_recording_shows_progress(recognizer, speech, capsys, monkeypatch):
    long, seen = np.tile(speech, 25), []
    recognizer.transcribe(long, sample_rate=16000, progress=seen.append)
    fractions = [each.fraction for each in seen]
    assert fractions == sorted(fractions) and 0 < fractions[0] <= fractions[-1] <= 1
    monkeypatch.setattr("parley._progress.QUIET_SECONDS", 0)
    recognizer.transcribe(long, sample_rate=16000)
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    recognizer.transcribe(long, sample_rate=16000)
    shown = capsys.readouterr().err
    assert "% transcribing" in shown and shown.endswith(" \r")


def test_reading_gives_the_samples_that_libsndfile_gives(sample, tmp_path):
    audio = parley.read_audio(sample.path)
    assert np.array_equal(audio.samples, soundfile.read(sample.path, dtype="float32")[0])
    audio.save(tmp_path / "copy.WAV")
    assert np.array_equal(soundfile.read(tmp_path / "copy.WAV", dtype="float32")[0], audio.samples)
    with pytest.raises(ValueError, match=r"use .*\.mp3"):
        audio.save(tmp_path / "copy.txt")
    assert not (tmp_path / "copy.txt").exists()
