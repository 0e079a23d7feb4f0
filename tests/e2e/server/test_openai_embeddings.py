"""/v1/embeddings, through the stock openai package."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
from openai.types import CreateEmbeddingResponse

from tests.e2e.conftest import ROOT
from tests.e2e.server import rest
from tests.e2e.server.harness import Server
from tests.e2e.server.openai_client import client_of
from tests.fixtures.models import onnx_bytes
from tests.support.mock_hub import MockHub, Storage

TEXTS = json.loads((ROOT / "tests/embedding/texts.json").read_text())
REFERENCE = np.fromfile(ROOT / "tests/embedding/reference.f32", "<f4").reshape(len(TEXTS), -1)
NATIVE = "all-MiniLM-L6-v2"
HELLO = [101, 7592, 2088, 102]  # "hello world"

# A token's vector is [id, 1].
TOY = """toy (int32[N, L] input_ids, int32[N, L] attention_mask) => (float[N, L, 2] states) {
    axis = Constant <value = int64[1] {2}> ()
    column = Unsqueeze(input_ids, axis)
    ids = Cast <to = 1> (column)
    ones = Div(ids, ids)
    states = Concat <axis = 2> (ids, ones)
}""".replace("states", "last_hidden_state")
GRAPHS = {
    "own": TOY.replace("[N, L, 2] last_hidden_state", "[N, 2] sentence_embedding").removesuffix("}")
    + "sentence_embedding = Gather <axis = 1> (last_hidden_state, one) }",
    # As with dynamic quantization, the rows of a batch affect each other.
    "mixing": TOY.replace("ones = Div(ids, ids)", "top = ReduceMax(ids)\nones = Div(ids, top)"),
    "fixed": TOY.replace("N, L", "1, 6"),
}
GRAPHS["own"] = GRAPHS["own"].replace(
    "axis = Con", "one = Constant <value = int64 {1}> ()\naxis = Con"
)


def modules(*steps):
    return {"modules.json": [{"type": f"sentence_transformers.models.{step}"} for step in steps]}


def pooled(**config):
    return modules("Transformer", "Pooling") | {"1_Pooling/config.json": config}


def unit(*vector):
    return np.array(vector) / np.linalg.norm(vector)


# Each model's files, and its vector for "hello", whose tokens are 101, 7592 and 102.
TOYS = {
    "bare": ({}, unit(7795, 3)),
    "bge": ({"config.json": {"_name_or_path": "BAAI/bge-small-en"}}, unit(101, 1)),
    "mean": (pooled(pooling_mode_mean_tokens=True, pooling_mode_cls_token=False), [7795 / 3, 1]),
    "cls": (pooled(pooling_mode_cls_token=True) | modules("Pooling", "Normalize"), unit(101, 1)),
    "max": (pooled(pooling_mode="max"), [7592, 1]),
    "last": (pooled(pooling_mode_lasttoken=True), [102, 1]),
    "own": (modules("Pooling", "Dense"), [7592, 1]),
    "mixing": (pooled(pooling_mode="cls"), [101, 101 / 7592]),
    "fixed": ({}, unit(7795, 3)),
    "dense": (modules("Pooling", "Dense"), None),
    "weighted": (pooled(pooling_mode_weightedmean_tokens=True), None),
    "damaged": ({"tokenizer.json": []}, None),
}


def toy_files(name, encoder_dir):
    return {
        "onnx/model.onnx": onnx_bytes(GRAPHS.get(name, TOY)),
        "tokenizer.json": (encoder_dir / "tokenizer.json").read_bytes(),
    } | {file: json.dumps(content).encode() for file, content in TOYS[name][0].items()}


@pytest.fixture(scope="module")
def server(parley, encoder_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("encoders")
    for name in TOYS:
        for file, data in toy_files(name, encoder_dir).items():
            (root / name / "1" / file).parent.mkdir(parents=True, exist_ok=True)
            (root / name / "1" / file).write_bytes(data)
    # Parley's own ops would go by this config, and so must leave the model to ONNX Runtime.
    (root / "graph").mkdir()
    (root / "graph/config.json").write_text('{"num_attention_heads": 6}')
    for name in ("onnx", "tokenizer.json"):
        (root / "graph" / name).symlink_to(encoder_dir / name)
    flags = ["--model", encoder_dir, "--model", f"file={root / 'max/1/onnx/model.onnx'}"]
    with Server(parley, "--model-repository", root, "--threads", 2, *flags) as running:
        yield running


@pytest.fixture
def client(server):
    with client_of(server) as opened:
        yield opened


def embed(client, texts, model=NATIVE, **options):
    # Strict validation would see the base64 before the client has decoded it.
    client = client.copy(_extra_kwargs={"_strict_response_validation": False})
    data = client.embeddings.create(model=model, input=texts, **options).data
    assert [each.index for each in data] == list(range(len(data)))
    return np.array([each.embedding for each in data], np.float32)


@pytest.mark.parametrize("model", [NATIVE, "graph"])
def test_vectors_are_those_of_onnxruntime_in_either_encoding(client, server, model):
    assert ("ONNX Runtime" in re.findall(f"model {model}: embeds.*", server.log)[0]) == (
        model != NATIVE
    )
    vectors = embed(client, TEXTS, model)
    np.testing.assert_allclose(vectors, REFERENCE, atol=1e-6)
    body = rest.Answer(server, "/v1/embeddings", {"input": TEXTS, "model": model}).body
    floats = CreateEmbeddingResponse.model_validate_json(body, strict=True)
    assert (np.array([each.embedding for each in floats.data], np.float32) == vectors).all()
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


@pytest.mark.parametrize("model", [NATIVE, "graph"])
def test_a_vector_depends_on_no_other_text_or_request(client, server, model):
    rng = random.Random(1)
    words = " ".join(TEXTS).split()
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 12))) for _ in range(24)]
    alone = np.concatenate([embed(client, text, model) for text in texts])
    picks = [rng.choices(range(len(texts)), k=rng.randint(1, 20)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda pick: embed(client, [texts[i] for i in pick], model), picks)
    for pick, vectors in zip(picks, answers, strict=True):
        assert (vectors == alone[pick]).all()
    (counts,) = rest.Answer(server, f"/v2/models/{model}/stats").json["model_stats"]
    assert counts["execution_count"] < counts["inference_count"]


def test_dimensions_tokens_and_truncation(client, server):
    (whole,) = embed(client, "hello world")
    np.testing.assert_allclose(embed(client, HELLO, dimensions=5)[0], unit(*whole[:5]), atol=1e-6)
    assert (embed(client, [HELLO, HELLO]) == whole).all()
    cut = {"extra_body": {"truncate_prompt_tokens": 4}}
    assert (
        embed(client, ["hello world again", "hello world " + "é " * 20000], **cut) == whole
    ).all()
    body = {"input": ["hello world", "word " * 600], "truncate_prompt_tokens": -1, "model": "bare"}
    usage = rest.Answer(server, "/v1/embeddings", body).json["usage"]
    assert usage == {"prompt_tokens": 516, "total_tokens": 516}


def test_text_that_spells_a_special_token_stays_text(client):
    assert (embed(client, "a [SEP] b") == embed(client, "a [ sep ] b")).all()


@pytest.mark.parametrize("name", TOYS)
def test_a_models_files_choose_its_pooling(client, server, name):
    if (expected := TOYS[name][1]) is None:
        assert f"model {name}: it takes only tensors" in server.log
        with pytest.raises(openai.BadRequestError, match="embedding model"):
            embed(client, "hello", name)
    else:
        vectors = embed(client, ["hello", "sunshine", "hello world"] * 20, name)
        np.testing.assert_allclose(vectors[::3], [expected] * 20, rtol=1e-6)


def test_a_graph_named_by_its_file_finds_the_files_around_it(client):
    assert embed(client, "hello", "file").tolist() == [TOYS["max"][1]]


def test_an_encoder_still_takes_tensors(client, server):
    ids = np.array([HELLO])
    inputs = rest.tensors(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
    with rest.connect(server) as triton:
        states = triton.infer(NATIVE, inputs).as_numpy("last_hidden_state")
    np.testing.assert_allclose(unit(*states[0].mean(0)), embed(client, HELLO)[0], atol=1e-6)
    assert client.models.retrieve(NATIVE).kind == "embedding"


@pytest.mark.parametrize(
    ("body", "param", "remedy"),
    [
        ({"input": None}, "input", "some text"),
        ({"input": ""}, "input", "some text"),
        ({"input": []}, "input", "some text"),
        ({"input": ["a", ""]}, "input[1]", "some text"),
        ({"input": ["a", 5]}, "input[1]", "some text"),
        ({"input": ["a"] * 2049}, "input", "2048"),
        ({"input": ["a", "word " * 511]}, "input[1]", "513 tokens, but the model takes 512"),
        ({"input": "a" * 5_000_000}, "input", "split it"),
        ({"input": [[15339, 1917]]}, "input", "check_embedding_ctx_length=False"),
        ({"input": [101, 30522, 102]}, "input", "send the text"),
        ({"input": [101, -1, 102]}, "input[1]", "from 0"),
        ({"dimensions": 385}, "dimensions", "1 to 384"),
        ({"dimensions": 0}, "dimensions", "from 1"),
        ({"truncate_prompt_tokens": 2}, "input", "raise truncate_prompt_tokens"),
        ({"encoding_format": "int8"}, "encoding_format", "base64"),
        ({"stream": True}, "stream", "leave it out"),
    ],
)
def test_a_wrong_request_names_its_field_and_the_remedy(server, body, param, remedy):
    error = rest.Answer(server, "/v1/embeddings", {"input": "a"} | body).error()
    assert error["param"] == param and remedy in error["message"]


def test_the_hub_gives_only_what_an_encoder_needs(parley, encoder_dir, tmp_path, monkeypatch):
    needed = toy_files("max", encoder_dir) | {"config.json": b'{"model_type": "bert"}'}
    others = dict.fromkeys(["onnx/model_quantized.onnx", "model.safetensors", "vocab.txt"], b"x")
    with Storage() as storage, MockHub(storage) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        hub.publish("acme/encoder", needed | others)
        writer = {"config.json": b'{"architectures": ["GPT2LMHeadModel"]}'}
        hub.publish("acme/writer", toy_files("bare", encoder_dir) | writer)
        assert "no sentence encoder" in parley("pull", "acme/writer", status=1).stderr
        folder = Path(parley("pull", "acme/encoder").stdout.strip())
    files = (path for path in folder.rglob("*") if path.is_file())
    assert {str(path.relative_to(folder)): path.read_bytes() for path in files} == needed
    assert parley("models").stdout.split()[::4] == ["acme/encoder"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with Server(parley, "--model", "acme/encoder") as server, client_of(server) as client:
        assert embed(client, "hello", "encoder").tolist() == [TOYS["max"][1]]
    parley("models", "remove", "acme/encoder")
    assert not list(tmp_path.glob("hub/models--*"))
