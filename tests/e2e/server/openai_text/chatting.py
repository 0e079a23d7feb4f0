import json

from tests.e2e.conftest import ROOT
from tests.e2e.server.language import CHAT, complete

TINY = ROOT / "tests/llm/references/media"
REFERENCE = json.loads((ROOT / "tests/llm/references/chat.json").read_text())


def user(content):
    return {"role": "user", "content": content}


def ask(client, messages="What is the capital of France?", model=CHAT, **options):
    """Greedy and brief, unless the options say otherwise."""
    return client.chat.completions.create(
        model=model,
        messages=[user(messages)] if isinstance(messages, str) else messages,
        **{"temperature": 0, "max_tokens": 12} | options,
    )


def prompt_tokens(server, messages, model=CHAT, tools=None):
    """The bytes of each token that the model is given, which gRPC tells."""
    more = {"messages": [json.dumps(messages)]} | ({"tools": [json.dumps(tools)]} if tools else {})
    reply = complete(server, None, {"max_tokens": 0}, None, ["prompt_logprobs"], model, **more)
    return [bytes(token["bytes"]) for token in json.loads(reply.strings("prompt_logprobs")[0])]
