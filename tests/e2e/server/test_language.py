"""A language model over Triton's protocol, with the stock client and the real chat model."""

import json
import re

import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import RATE, Server, eventually, new_token
from tests.e2e.server.language import (
    BRIEF,
    CHAT,
    ENDLESS,
    QUESTION,
    Reply,
    Session,
    complete,
    inputs,
)

PROMPT = "The capital of France is"
STREAM = {"stream": True}


def fails(pattern):
    return pytest.raises(InferenceServerException, match=pattern)


@pytest.fixture(scope="module")
def answer(shared_chat_server):
    """The first turn of a session."""
    reply = Session(shared_chat_server).ask(QUESTION, end=True)
    assert "Paris" in reply.text
    return reply


def test_the_model_looks_like_one_of_vllms(chat_server):
    config = chat_server.client().get_model_config(CHAT).config
    assert (config.backend, config.max_batch_size) == ("llm", 0)
    assert config.model_transaction_policy.decoupled
    assert config.sequence_batching.max_sequence_idle_microseconds == 30 * 60 * 10**6
    assert {"text_input", "image", "targets"} <= {each.name for each in config.input}


def test_a_completion_repeats_its_prompt_unless_told_not_to(chat_server):
    alone = complete(chat_server, PROMPT, BRIEF, exclude_input_in_output=True)
    assert "Paris" in alone.text
    assert set(alone.outputs) == {"text_output", "finish_reason", "RESULT"}
    assert alone.result["prompt_tokens"] == 5
    assert complete(chat_server, PROMPT, BRIEF).text == PROMPT + alone.text
    assert complete(chat_server, PROMPT, BRIEF, stream=True).text == alone.text
    as_parameters = complete(chat_server, PROMPT, None, {"temperature": "0", "max_tokens": 8})
    assert as_parameters.text == PROMPT + alone.text
    assert list(complete(chat_server, PROMPT, BRIEF, outputs=["RESULT"]).outputs) == ["RESULT"]
    assert complete(chat_server, PROMPT, {"ignore_eos": True}).result["output_tokens"] == 16


def test_a_stream_adds_up_to_the_same_answer_with_vllms_extra_outputs(chat_server, answer):
    names = ["finish_reason", "cumulative_logprob", "logprobs", "num_input_tokens"]
    extras = {f"return_{name}": True for name in [*names, "num_output_tokens"]}
    session = Session(chat_server)
    session.send(QUESTION, BRIEF | {"logprobs": 2}, STREAM | extras)
    replies = session.until_final()
    last = replies[-1]
    assert len(replies) > 2
    assert "".join(reply.text for reply in replies) == answer.text
    assert {reply.strings("finish_reason")[0] for reply in replies[:-1]} == {"None"}
    assert last.strings("finish_reason") == answer.strings("finish_reason")
    assert last.outputs["num_input_tokens"][0] == answer.result["prompt_tokens"]

    (candidate,) = last.result["candidates"]
    places = [place for reply in replies for place in json.loads(reply.strings("logprobs")[0])]
    assert [int(next(iter(place))) for place in places] == candidate["token_ids"]
    assert all([each["rank"] for each in place.values()] == [1, 2] for place in places)
    assert sum(reply.outputs["num_output_tokens"][0] for reply in replies) == len(places)
    assert "".join(each["token"] for each in candidate["logprobs"]) == answer.text
    total = sum(each["logprob"] for each in candidate["logprobs"])
    assert last.outputs["cumulative_logprob"][0] == pytest.approx(total, abs=1e-4)


def test_prefills_and_a_decode_are_one_turn_also_in_unary_calls(chat_server, answer):
    def call(op, text=None, **flags):
        given = inputs(text, BRIEF)
        client = chat_server.client()
        return Reply(client.infer(CHAT, given, sequence_id="u", parameters={"op": op}, **flags))

    call("prefill", QUESTION[:11], sequence_start=True)
    call("prefill", QUESTION[11:])
    assert call("status").result["turn_open"]
    decoded = call("decode", sequence_end=True)
    assert (decoded.text, decoded.result["step"]) == (answer.text, answer.result["step"])


def test_the_first_request_chooses_the_template_and_the_system_prompt(chat_server, answer):
    def prompt_tokens(text=QUESTION, **first):
        reply = Session(chat_server, **first).ask(text, {"max_tokens": 1}, end=True)
        return reply.result["prompt_tokens"]

    assert prompt_tokens(template=False) == 7
    assert 7 < prompt_tokens(system="Hi.") < answer.result["prompt_tokens"]
    templated = complete(
        chat_server, QUESTION, BRIEF, {"template": True}, exclude_input_in_output=True
    )
    assert templated.text == answer.text
    assert prompt_tokens("<|im_end|>", template=False) > 1
    assert prompt_tokens("<|im_end|>", template=False, special_tokens=True) == 1


def test_rewind_clone_and_score(chat_server):
    token = new_token()
    session = Session(chat_server, token)
    session.ask(QUESTION)
    step = session.ask(op="checkpoint", label="here").result["step"]
    second = session.ask("And of Italy?")
    assert second.result["cached_tokens"] >= step - 2
    assert session.ask(op="rewind", label="here").result["step"] == step
    with fails("NOT_FOUND.*elsewhere"):
        session.ask(op="rewind", label="elsewhere")

    copy = Session(chat_server, token, op="clone", **{"from": session.id})
    assert copy.ask().result["checkpoints"] == ["here"]
    assert copy.ask("And of Italy?").text == second.text
    scored = session.ask("And of Italy?", more={"targets": [second.text, "a b c"]}, op="score")
    good, bad = scored.outputs["scores"]
    assert bad < good < 0
    assert scored.result["targets"][1]["tokens"] == 3
    assert session.step() == step
    with fails("NOT_FOUND.*sequence 5 "):
        Session(chat_server, op="clone", **{"from": 5}).ask()


def test_a_session_goes_on_from_the_chosen_candidate(chat_server):
    sampling = {"n": 3, "seed": 1, "temperature": 2, "max_tokens": 3, "ignore_eos": True}
    session = Session(chat_server, template=False)
    texts = session.ask(PROMPT, sampling).strings()
    assert len(set(texts)) == 3

    def score(**parameters):
        return session.ask(more={"targets": ["."]}, op="score", **parameters).outputs["scores"][0]

    first = score()
    with fails("NOT_FOUND"):
        session.ask(op="rewind", label="absent", candidate=2)
    assert score() == first
    assert score(candidate=2) != first


def test_constraints_stops_and_bias(chat_server):
    def text(**sampling):
        return complete(chat_server, PROMPT, BRIEF | sampling, exclude_input_in_output=True).text

    properties = {"z": {"type": "boolean"}, "a": {"enum": [1, 2]}}
    schema = {"properties": properties, "required": ["z", "a"], "additionalProperties": False}
    answer = json.loads(text(json_schema={"type": "object"} | schema, max_tokens=40))
    assert list(answer) == ["z", "a"]
    assert re.fullmatch(r"\d{3}", text(regex="[0-9]{3}"))
    assert text(choice=[" Rome", " Paris"]) == " Paris"
    assert text(grammar='start: "x" | "y"') in ("x", "y")
    assert text(stop="ris") == " Pa"
    first = complete(chat_server, PROMPT, BRIEF).result["candidates"][0]["token_ids"][0]
    assert text(stop_token_ids=[first]) == ""
    assert text(logit_bias={first: -100}, max_tokens=1) != text(max_tokens=1)


def test_bad_requests_name_their_cause_and_leave_the_session_as_it_was(chat_server, answer):
    session = Session(chat_server)
    session.ask(op="status")
    for cause, sampling in {
        "not valid JSON": "{",
        "must be a JSON object": "[]",
        "deeper than 64": "[" * 100_000,
        "the limit is 1048576": " " * 2**21,
        "more than 4096 keys": {"logit_bias": dict.fromkeys(range(5000), 1)},
        'unknown key "temprature"': {"temprature": 1},
        'max_tokens is "1.5"': {"max_tokens": 1.5},
        "max_tokens": {"max_tokens": 10**30},
        "temperature": {"temperature": -1},
        "finite": {"top_p": "nan"},
        "an item of stop": {"stop": [1]},
        "only one of": {"regex": "a", "choice": ["a"]},
        "best_of": {"best_of": 2},
        "limit is 128": {"n": 64, "logprobs": 20},
        "(?i:schema)": {"json_schema": {"type": "nonsense"}},
    }.items():
        with fails(f"INVALID_ARGUMENT.*{cause}"):
            session.ask(QUESTION, sampling)
    for cause, request in {
        "one of generate": {"op": "sing"},
        "missing or empty": {"text": ""},
        "UTF-8": {"text": b"\xff"},
        "needs the parameter label": {"op": "checkpoint"},
        "needs the input targets": {"op": "score"},
        "first request": {"op": "clone"},
        "image": {"text": "Hi", "more": {"image": [b"x"]}},
        "never repeats": {"text": "Hi", "more": STREAM | {"exclude_input_in_output": False}},
    }.items():
        with fails(f"INVALID_ARGUMENT.*{cause}"):
            session.ask(**request)
    with fails("OUT_OF_RANGE.*8192"):
        session.ask("word " * 9000)
    with fails("needs a sequence_id"):
        complete(chat_server, parameters={"op": "cancel"})
    reply = session.ask(QUESTION, colour="red")
    assert (reply.text, reply.result["step"]) == (answer.text, answer.result["step"])
    assert "colour" in reply.result["warnings"][0]


def test_cancel_overtakes_the_queue_and_the_session_goes_on(chat_server, answer):
    session = Session(chat_server)
    session.send("Tell a story.", ENDLESS, STREAM)
    session.send("And another.", ENDLESS)
    session.next()
    session.send(op="cancel")
    session.send(QUESTION)
    for _ in range(2):
        with fails("CANCELLED"):
            session.until_final()
    assert session.next().result["step"] == 0
    assert session.next().text == answer.text


def test_a_disconnect_stops_the_work_and_statistics_count_it(chat_server):
    def statistics():
        return chat_server.client().get_inference_statistics(CHAT).model_stats[0]

    failed = statistics().inference_stats.fail.count
    session = Session(chat_server)
    session.send("Tell a story.", ENDLESS, STREAM)
    session.next()
    session.client.stop_stream(cancel_requests=True)

    def has_failed():
        if statistics().inference_stats.fail.count == failed:
            raise InferenceServerException("it still runs")

    eventually(has_failed)
    assert statistics().batch_stats[0].compute_infer.ns > 0
    with fails("cut off"):
        chat_server.client().infer(CHAT, inputs("Hi"), sequence_id=session.id)


def test_live_speech_is_answered_while_generation_runs_flat_out(chat_server, speech, sample):
    sessions = [Session(chat_server) for _ in range(2)]
    for session in sessions:
        session.send("Tell a story.", ENDLESS, STREAM)
        session.next()
    assert chat_server.stream().recognize(speech, RATE // 5)[-1].text == sample.text
    # Only an answer that was still running can be cancelled.
    for session in sessions:
        session.send(op="cancel")
        with fails("CANCELLED"):
            session.until_final()


def test_a_repository_of_vllms_loads_beside_speech_in_int4(parley, chat_dir, model_dir, tmp_path):
    (tmp_path / "english").symlink_to(model_dir)
    (tmp_path / "vllm_model/1").mkdir(parents=True)
    (tmp_path / "vllm_model/config.pbtxt").write_text(
        'backend: "vllm" instance_group [{ count: 1 kind: KIND_MODEL }] dynamic_batching {}'
        'parameters { key: "speculation" value { string_value: "off" } }'
    )
    settings = {"model": str(chat_dir), "gpu_memory_utilization": 0.5, "max_model_len": 64}
    (tmp_path / "vllm_model/1/model.json").write_text(json.dumps(settings))
    flags = ["--model-repository", tmp_path, "--precision", "int4", "--log-verbose", 1]
    with Server(parley, *flags) as server:
        assert re.search("do not apply: dynamic_batching, .gpu_memory_utilization", server.log)
        assert server.client().is_model_ready("english")
        assert complete(server, PROMPT, BRIEF, model="vllm_model").result["output_tokens"] > 0
        with fails("64"):
            complete(server, "France " * 100, model="vllm_model")
        server.wait_for_log("OUT_OF_RANGE")
        assert "France" not in server.log


def test_a_config_reports_all_its_faults(parley, chat_dir, tmp_path):
    (tmp_path / "chat").mkdir()
    (tmp_path / "chat/1").symlink_to(chat_dir)
    parameters = {"kv_cache_mb": "0", "speculation": "yes", "draft_model": chat_dir}
    (tmp_path / "chat/config.pbtxt").write_text(
        "max_batch_size: 4"
        + "".join(
            f' parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
            for key, value in parameters.items()
        )
    )
    log = parley("serve", "--grpc-port", 0, "--model-repository", tmp_path, status=1).stderr
    for name in ["max_batch_size", *parameters]:
        assert f"{name} is " in log


def test_bench_measures_a_language_model(parley, chat_server, sample):
    flags = ["bench", "--server", chat_server.address, "--warmup-secs", 0, "--sessions", 2]
    flags += ["--prompt-words", 2, "--max-tokens", 3]
    for seconds in (2, 30):  # The second is for a machine that is very busy.
        report = json.loads(parley(*flags, "--duration-secs", seconds, "--format=json").stdout)
        (run,) = report["runs"]
        if run["answers"] > 0:
            break
    assert (report["model"], run["errors"]) == (CHAT, 0)
    tokens = round(run["tokens_per_second"] * seconds)
    assert 0 < 3 * run["answers"] <= tokens <= 3 * (run["answers"] + 2)
    assert 0 < run["inter_token_ms"]["count"] <= tokens - run["first_token_ms"]["count"]

    done = parley(*flags, "--shared-words", 9000, "--model", CHAT, status=1)
    assert "tokens/s" in done.stdout and "8192" in done.stderr
    assert "takes no FILE" in parley(*flags, "--model", CHAT, sample.path, status=2).stderr
    assert "name a FILE" in parley(*flags, "--model", "english", status=2).stderr
