"""Audio in, words out."""

import csv
import io
import json
import struct

import numpy as np
import pytest
import soundfile
import vosk
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import RATE, counted, pieces, silence
from tests.models import tools


def encoded(samples, rate=RATE, **how):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **how)
    return file.getvalue()


def resampled(samples, rate):
    count = len(samples) * rate // RATE
    return np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)


def assert_times_match(words, reference, tolerance, share=1.0):
    """At least that share of the reference's words were heard, and at their times."""
    expected = reference.result["words"]
    found = [
        word
        for word in expected
        if any(
            w["word"] == word["word"] and abs(w["start"] - word["start"]) <= tolerance
            for w in words
        )
    ]
    assert len(found) >= share * len(expected), words


def test_partial_and_final_results(server, speech, sample):
    *partials, final = server.stream().recognize(speech, 3200)
    assert len({r.text for r in partials}) > 10
    assert all(list(r.outputs) == ["TEXT", "RESULT"] and not r.result["final"] for r in partials)
    assert all(r.result["text"] == r.text for r in partials)
    assert final.text == sample.text and final.result["final"] and final.result["warnings"] == []
    settled = []
    for partial in partials:
        words = partial.result["words"]
        assert [word["word"] for word in words[: len(settled)]] == settled
        settled = [word["word"] for word in words if word["settled"]]
    assert len(settled) > 5


def test_ctm_and_result_give_the_same_times(reference, speech, sample):
    assert [line[4] for line in reference.ctm] == sample.text.split()
    end = 0
    for line, word in zip(reference.ctm, reference.result["words"], strict=True):
        name, segment, start, duration, _, confidence = line
        assert (name, segment) == ("0", "0")
        assert end <= word["start"] < word["end"] <= len(speech) / RATE
        assert float(start) == pytest.approx(word["start"], abs=0.011)
        assert float(start) + float(duration) == pytest.approx(word["end"], abs=0.011)
        assert 0 < float(confidence) <= 1
        end = word["end"]


def test_kaldi_reads_the_lattice(reference, model_dir, sample, tmp_path):
    archive = b"utterance " + reference.outputs["RAW_LATTICE"]
    ids = tools.run("lattice-best-path", "ark:-", "ark,t:-", stdin=archive).split()[1:]
    table = tmp_path / "words.txt"
    tools.run("fstprint", f"--save_osymbols={table}", model_dir / "graph/Gr.fst", "/dev/null")
    words = {line.split()[1]: line.split()[0] for line in table.read_bytes().splitlines()}
    assert b" ".join(words[number] for number in ids).decode() == sample.text


@pytest.mark.parametrize("size", [317, 4080, 8160, 50_000])
def test_chunk_sizes_do_not_matter(server, speech, reference, size):
    assert server.stream().recognize(speech, size)[-1].result == reference.result


def test_padding_beyond_the_count_is_not_heard(server, speech, reference):
    padded = np.concatenate([speech, np.full(999, np.nan)])
    assert server.infer(counted(padded, len(speech))).result == reference.result


@pytest.mark.parametrize(("rate", "share"), [(8000, 0.7), (16000, 1), (48000, 1)])
def test_any_sample_rate_gives_matching_times(server, speech, reference, rate, share):
    audio = resampled(speech, rate)
    result = server.stream().recognize(audio, 4080, parameters={"sample_rate": rate})[-1].result
    assert_times_match(result["words"], reference, 0.1, share)


@pytest.mark.parametrize("size", [3200, 3201])
@pytest.mark.parametrize("encoding", [None, "pcm_s16le", "pcm_f32le"])
def test_raw_bytes_may_be_cut_anywhere(server, speech, reference, encoding, size):
    samples = (speech / 32768).astype("<f4") if encoding == "pcm_f32le" else speech
    parameters = encoding and {"encoding": encoding}
    responses = server.stream().recognize(samples.tobytes(), size, parameters=parameters)
    assert responses[-1].result == reference.result


@pytest.mark.parametrize(("encoding", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_telephone_encodings_decode_as_libsndfile_does(server, speech, encoding, subtype):
    how = {"format": "RAW", "subtype": subtype}
    raw = encoded(speech, **how)
    samples, _ = soundfile.read(io.BytesIO(raw), dtype="int16", samplerate=RATE, channels=1, **how)
    response = server.infer(raw, parameters={"encoding": encoding})
    assert response.text and response.outputs == server.infer(samples).outputs


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "FLOAT"), ("WAVEX", "PCM_24"), ("RF64", "PCM_32")],
)
def test_a_wav_header_is_honoured(server, speech, reference, kind, subtype):
    stereo = np.stack([speech, speech], axis=1) / 32768
    wav = encoded(stereo, format=kind, subtype=subtype)
    stream = server.stream()
    stream.ask(wav[:21], start=True, parameters={"encoding": "pcm_s16le", "sample_rate": 8000})
    result = stream.ask(wav[21:], end=True).result
    assert result["end"] == reference.result["end"]
    assert_times_match(result["words"], reference, 0.03)


def test_samples_within_one_get_a_warning(server, speech):
    (warning,) = server.infer(speech / 32768).result["warnings"]
    assert "32768" in warning


def test_bad_samples_harm_neither_their_sequence_nor_others(server, speech, reference):
    bad = [
        np.array([1, np.nan]),
        np.array([np.inf]),
        counted(speech[:10], -1),
        counted(speech[:10], 11),
        struct.pack("<f", np.nan),
    ]
    victim, neighbour = server.stream(), server.stream()
    victim.ask(speech[:RATE], 1, start=True, parameters={"encoding": "pcm_f32le"})
    chunks = pieces(speech, len(speech) // len(bad) + 1)
    for i, (chunk, fault) in enumerate(zip(chunks, bad, strict=True)):
        neighbour.send(chunk, 2, i == 0, i == len(chunks) - 1)
        with pytest.raises(InferenceServerException, match=r"^INVALID_ARGUMENT"):
            victim.ask(fault, 1)
    assert victim.ask(speech[RATE:], 1, end=True).result == reference.result
    assert neighbour.until_finals(len(chunks))[-1].result == reference.result


def test_a_clip_that_ends_on_its_last_phoneme(server, speech, reference):
    clip = speech[: round(reference.result["words"][-1]["end"] * RATE)]
    result = server.infer(clip).result
    assert result["text"] == reference.text
    assert result["words"][-1]["end"] <= len(clip) / RATE


@pytest.mark.parametrize("count", [0, 1, 100])
def test_next_to_no_audio_gives_an_empty_final_result(server, speech, count):
    for audio in (speech[RATE : RATE + count], speech[RATE : RATE + count].tobytes()):
        response = server.infer(audio)
        assert (response.text, response.ctm, response.result["final"]) == ("", [], True)


def test_zeros_after_speech_give_no_text(server, speech):
    stream = server.stream()
    assert stream.recognize(speech, RATE)[-1].text
    assert stream.recognize(silence(30), RATE)[-1].text == ""


def test_ctm_of_a_model_without_word_boundaries(serve, model_dir, speech, reference, tmp_path):
    for file in model_dir.rglob("*"):
        if file.is_file() and file.name != "word_boundary.int":
            link = tmp_path / file.relative_to(model_dir)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    with serve("--model", f"bare={tmp_path}") as server:
        response = server.infer(speech, "bare")
    assert [line[4] for line in response.ctm] == reference.text.split()
    assert "word" in response.result["warnings"][0]
    assert_times_match(response.result["words"], reference, 1.0, share=0.8)


@pytest.mark.parametrize("parameters", [{"encoding": "file"}, None])
def test_a_file_may_come_whole_or_in_pieces(server, sample, reference, parameters):
    flac = sample.path.read_bytes()
    assert server.infer(flac, parameters=parameters).result == reference.result
    responses = server.stream().recognize(flac, 9999, parameters=parameters)
    assert responses[-1].result == reference.result


def test_a_file_is_recognised_from_pieces_shorter_than_its_signature(server):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(RATE, np.int16), RATE, format="FLAC")
    assert server.stream().recognize(file.getvalue(), 3)[-1].result["end"] == pytest.approx(1)


def test_a_damaged_file(server, sample):
    as_file = {"encoding": "file"}
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*AUDIO"):
        server.infer(b"This is not a recording.\n" * 99, parameters=as_file)
    flac = sample.path.read_bytes()
    result = server.infer(flac[: len(flac) // 2], parameters=as_file).result
    assert result["text"].startswith("the morning train") and result["warnings"]


def test_files_of_every_format_have_their_true_length(server, data_dir):
    with (data_dir / "formats/manifest.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    assert len(rows) > 30
    for row in rows:
        file = (data_dir / "formats" / row["file"]).read_bytes()
        raw = row["detail"].startswith(("RIFF", "RF64"))
        for encoding in ["file", "pcm_s16le"] if raw else ["file"]:
            result = server.infer(file, parameters={"encoding": encoding}).result
            seconds = int(row["frames"]) / int(row["rate"])
            assert result["end"] == pytest.approx(seconds, abs=0.06), (row["file"], encoding)


def test_alternatives(server, speech):
    noisy = speech + np.random.default_rng(1).normal(0, 1500, len(speech))
    alternatives = server.infer(noisy, parameters={"alternatives": 2}).result["alternatives"]
    assert len({each["text"] for each in alternatives}) == len(alternatives) == 2
    scores = [each["score"] for each in alternatives]
    assert scores == sorted(scores, reverse=True)
    assert all(" ".join(w["word"] for w in each["words"]) == each["text"] for each in alternatives)


def test_phrases_restrict(server, speech):
    text = server.infer(speech, parameters={"phrases": '["the mourning train", "warm coat"]'}).text
    assert text.startswith("the mourning train")
    assert set(text.split()) <= {"the", "mourning", "train", "warm", "coat"}
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*zzyzzqx"):
        server.infer(speech, parameters={"phrases": '["the zzyzzqx"]'})


def test_unk_stands_for_speech_outside_the_phrases_as_in_vosk(server, speech, model_dir):
    phrases = '["the morning train", "[unk]"]'
    peer = vosk.KaldiRecognizer(vosk.Model(str(model_dir)), RATE, phrases)
    peer.AcceptWaveform(speech.tobytes())
    text = server.infer(speech, parameters={"phrases": phrases}).text
    assert "morning train [unk]" in text
    assert text == json.loads(peer.FinalResult())["text"]


def test_boost_favours(server, speech, sample):
    text = server.infer(speech, parameters={"boost": '{"mourning": 15}'}).text
    assert text == sample.text.replace("morning", "mourning")
