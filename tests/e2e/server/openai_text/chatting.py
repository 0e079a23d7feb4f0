import json

from tests.e2e.conftest import ROOT
from tests.e2e.server.language import CHAT, complete

TINY = ROOT / "tests/llm/references/media"
REFERENCE = json.loads((ROOT / "tests/llm/references/chat.json").read_text())
# The generation_config.json of the model "suggests", which is otherwise "ears".
SUGGESTED = {"temperature": 0.5, "top_k": 9, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 1.3}


def user(content):
    return {"role": "user", "content": content}


def ask(client, messages="What is the capital of France?", model=CHAT, **options):
    """Greedy and brief, unless the options say otherwise."""
    return client.chat.completions.create(
        model=model,
        messages=[user(messages)] if isinstance(messages, str) else messages,
        **{"temperature": 0, "max_tokens": 12} | options,
    )


def prompt_tokens(server, messages, model=CHAT, tools=None, **parameters):
    """The bytes of each token that the model is given, which gRPC tells."""
    more = {"messages": [json.dumps(messages)]} | ({"tools": [json.dumps(tools)]} if tools else {})
    reply = complete(
        server, None, {"max_tokens": 0}, parameters, ["prompt_logprobs"], model, **more
    )
    return [bytes(token["bytes"]) for token in json.loads(reply.strings("prompt_logprobs")[0])]
