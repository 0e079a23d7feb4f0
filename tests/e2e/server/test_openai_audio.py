"""OpenAI's transcriptions and translations, with the stock `openai` package."""

import math
import re
import zlib

import numpy as np
import openai
import pytest
import srt
from openai.types.audio import Transcription, TranscriptionVerbose, TranslationVerbose

from tests.e2e.server.harness import MODEL, RATE, silence
from tests.e2e.server.openai_audio import GERMAN, WHISPER, wav
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.rest import Answer
from tests.support.docs import run_example
from tests.support.spoken import plain_words


@pytest.fixture(scope="module")
def client(two_speech_models):
    with client_of(two_speech_models) as opened:
        yield opened


@pytest.fixture(scope="module")
def create(client, sample):
    return lambda **fields: client.audio.transcriptions.create(
        **{"file": sample.path, "model": MODEL} | fields
    )


@pytest.fixture(scope="module")
def opening(speech):
    """The sample's first sentence."""
    return wav(speech[: int(2.8 * RATE)])


def test_the_example_of_the_manual(two_speech_models, sample):
    text, first_word, live = run_example(
        "reference/openai-audio.md", two_speech_models
    ).splitlines()
    assert plain_words(text) == live == sample.text
    assert first_word.endswith(" The")


def test_json_has_the_text_its_length_and_the_confidences(create, two_speech_models, opening):
    answer = create(file=opening, model=WHISPER, include=["logprobs"], temperature=0.2)
    reference = two_speech_models.infer(opening, WHISPER, parameters={"encoding": "file"})
    Transcription.model_validate(answer.to_dict())
    assert answer.text == "".join(item.token for item in answer.logprobs) == reference.text
    assert answer.usage.seconds == 3
    for item, word in zip(answer.logprobs, reference.result["words"], strict=True):
        assert bytes(map(int, item.bytes)).decode() == item.token
        assert math.exp(item.logprob) == pytest.approx(word["confidence"], abs=0.002)
    assert min(item.logprob for item in answer.logprobs) < 0


@pytest.mark.parametrize(("model", "language"), [(MODEL, ""), (WHISPER, "english")])
def test_verbose_json_has_times(create, sample, speech, model, language):
    audio = np.concatenate([silence(2), speech, silence(3)])
    answer = create(
        model=model,
        file=wav(audio),
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    TranscriptionVerbose.model_validate(answer.to_dict())
    assert plain_words(answer.text) == sample.text
    assert answer.language == language
    assert answer.duration == pytest.approx(len(audio) / RATE, abs=0.001)
    assert " ".join(word.word for word in answer.words) == answer.text
    assert "".join(segment.text for segment in answer.segments) == " " + answer.text
    times = [time for word in answer.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 1.9 < times[0] < 2.5
    assert answer.duration - 4 < times[-1] < answer.duration - 2.9
    assert [segment.id for segment in answer.segments] == list(range(len(answer.segments)))
    assert (answer.segments[0].start, answer.segments[-1].end) == (times[0], times[-1])
    for segment in answer.segments:
        text = segment.text.strip().encode()
        ratio = len(text) / len(zlib.compress(text))
        assert segment.compression_ratio == pytest.approx(ratio, abs=0.05)
        assert -1 < segment.avg_logprob <= 0


@pytest.mark.parametrize("form", ["text", "srt", "vtt"])
def test_plain_formats_are_those_of_the_command(create, transcribe, sample, form):
    answer = create(response_format=form)
    assert answer == transcribe(sample.path, "--format", form).stdout
    if form == "srt":
        assert " ".join(cue.content for cue in srt.parse(answer)).split() == sample.text.split()


def test_silence_gives_empty_answers(create):
    quiet = wav(silence(1))
    assert create(file=quiet, model=WHISPER).text == ""
    assert create(file=quiet, response_format="vtt") == "WEBVTT\n\n"
    assert create(file=quiet, response_format="verbose_json").segments == []
    assert [event.text for event in create(file=quiet, stream=True)] == [""]


@pytest.mark.parametrize("model", [MODEL, WHISPER])
def test_the_deltas_of_a_stream_add_up(create, sample, model):
    chunking = {"type": "server_vad", "silence_duration_ms": 200} if model == MODEL else "auto"
    *deltas, done = create(
        model=model, stream=True, include=["logprobs"], chunking_strategy=chunking
    )
    assert done.type == "transcript.text.done"
    assert len(deltas) > 1
    assert "".join(event.delta for event in deltas) == done.text
    assert [item.to_dict() for event in deltas for item in event.logprobs] == [
        item.to_dict() for item in done.logprobs
    ]
    assert plain_words(done.text) == sample.text


def test_the_chunking_strategy_sets_the_pause(create):
    def segments(**fields):
        return len(create(response_format="verbose_json", **fields).segments)

    as_json = '{"type": "server_vad", "silence_duration_ms": 200}'
    assert segments(chunking_strategy={"type": "server_vad", "silence_duration_ms": 5000}) == 1
    assert segments(extra_body={"chunking_strategy": as_json}) > 1


def test_openai_names_mean_whisper_which_tells_the_language(create):
    answer = create(file=GERMAN, model="gpt-4o-transcribe")
    assert answer.text.startswith("Guten Morgen.")
    assert [language.code for language in answer.languages] == ["de"]


def test_a_served_model_keeps_an_openai_name(serve, whisper_dir, model_dir, opening):
    flags = ["--model", f"whisper-1={model_dir}", "--model", f"tiny={whisper_dir}"]
    with serve(*flags) as server, client_of(server) as client:
        answer = client.audio.transcriptions.create(file=opening, model="whisper-1")
    assert answer.text == "the morning train leaves the station at seven"


def test_languages_narrow_the_detection(create, opening):
    answer = create(file=opening, model=WHISPER, languages=["nl", "fr-CA", "tlh"])
    assert [language.code for language in answer.languages] in (["nl"], ["fr"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the package's, of this route
def test_translation(client):
    answer = client.audio.translations.create(
        file=GERMAN, model="whisper-1", response_format="verbose_json"
    )
    TranslationVerbose.model_validate(answer.to_dict())
    assert "I have no time" in answer.text
    assert answer.language == "english"
    with pytest.raises(openai.BadRequestError, match="cannot translate; use a Whisper model"):
        client.audio.translations.create(file=GERMAN, model=MODEL)


def test_keywords_and_prompts_steer_whisper(create, opening):
    def text(**hints):
        return create(file=opening, model=WHISPER, **hints).text

    assert text().startswith("The ")
    assert "7" in text()
    assert "seven" in text(keywords=["SEVEN"]).lower()
    assert text(prompt="é" * 20_000 + " the morning train is late" * 40).startswith("the ")


def test_kaldi_boosts_the_keywords_that_it_knows_and_passes_over_other_hints(create, opening):
    answer = create(
        file=opening,
        keywords=["Xqzzy 3000", "The Mourning Train Leaves", " "],
        prompt="Trains.",
        languages=["fr", "en"],
    )
    assert answer.text == "the mourning train leaves the station at seven"


def test_a_keyword_that_is_not_utf8_is_passed_over(two_speech_models, opening):
    part = b'--cut\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
    fields = [(b"model", MODEL.encode()), (b"keywords[]", b"caf\xe9"), (b"file", opening)]
    body = b"".join(part % field for field in fields) + b"--cut--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=cut"}
    answer = Answer(two_speech_models, "/v1/audio/transcriptions", body, headers).json
    assert answer["text"].startswith("the morning train")


def test_a_file_that_is_cut_off_gives_its_words_and_a_warning(create, speech):
    answer = create(file=wav(speech)[: 2 * RATE * 2])
    assert answer.text.startswith("the morning train")
    assert "truncated" in answer.warnings[0]


@pytest.mark.parametrize("name", ["pydub_format_test.m4a", "musicmetadata_no-duration.webm"])
def test_containers_are_read_from_the_disk(create, data_dir, name):
    assert create(file=data_dir / "formats" / name, response_format="verbose_json").duration > 0.5


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"response_format": "diarized_json"}, "response_format", "does not tell speakers apart"),
        ({"known_speaker_names": ["Ada"]}, "known_speaker_names", "does not tell speakers apart"),
        ({"response_format": "xml"}, "response_format", "json, verbose_json, text, srt or vtt"),
        ({"temperature": math.nan}, "temperature", "from 0 to 1"),
        ({"timestamp_granularities": ["words"]}, "timestamp_granularities", "word or segment"),
        ({"include": ["all"]}, "include", "must be logprobs"),
        ({"chunking_strategy": "{"}, "chunking_strategy", "not valid JSON"),
        ({"chunking_strategy": {"type": "x"}}, "chunking_strategy[type]", "server_vad"),
        ({"stream": True, "response_format": "srt"}, "stream", "only text"),
        ({"model": WHISPER, "language": "tlh"}, "language", "use one of .*de"),
        ({"keywords": ["word " * 20_000]}, "keywords", "at most 65536 bytes"),
        ({"file": b""}, "file", "is empty"),
        ({"file": b"<html>" * 100}, "file", "^file: "),
        ({"file": b"<html>" * 100, "stream": True}, "file", "^file: "),
    ],
)
def test_a_bad_field_is_named(create, fields, param, message):
    with pytest.raises(openai.BadRequestError) as refusal:
        create(**fields)
    assert (refusal.value.type, refusal.value.param) == ("invalid_request_error", param)
    assert re.search(message, refusal.value.body["message"])


def test_an_unknown_model_is_not_found(create):
    with pytest.raises(openai.NotFoundError, match=f"{MODEL}.* or .*{WHISPER}") as refusal:
        create(model="whisper-large")
    assert (refusal.value.code, refusal.value.param) == ("model_not_found", "model")
