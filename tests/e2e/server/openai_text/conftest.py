import json
import shutil

import pytest

from tests.e2e.conftest import ROOT
from tests.e2e.server.language import CHAT
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.openai_text import scripted
from tests.e2e.server.openai_text.chatting import SUGGESTED, TINY

# Templates that take tools, and write calls as Qwen's and Llama 3's do.
TEMPLATE = r"""
{%- for tool in tools or [] %}{{ tool | tojson }}<|end|>{% endfor %}
{%- for message in messages %}
    {{- message.role + ':' + (message.tool_call_id or '') + '\n' }}
    {%- if message.content is string %}{{ message.content }}
    {%- else %}{% for part in message.content %}{{ part.text }}{% endfor %}{% endif %}
    {%- for call in message.tool_calls or [] %}CALL{% endfor %}<|end|>
{%- endfor %}assistant:"""
CALLS = {
    "tagged": r"""{{ '<tool_call>\n' }}
        {{- {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}
        {{- '\n</tool_call>' }}""",
    "bare": """{% if not loop.first %}{{ raise_exception('one call at a time') }}{% endif %}
        {{- {'name': call.function.name, 'parameters': call.function.arguments} | tojson }}""",
}


def write_scripted_models(make_folder):
    brackets = [word.replace("<think>", "[THINK]") for word in scripted.SCRIPT]
    brackets = [word.replace("</think>", "[/THINK]") for word in brackets]
    spaces = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    plain = scripted.TURNS + "<|go|>"
    recipes = {
        "switches": {"template": scripted.SWITCHES},
        "opens": {"template": scripted.OPENS},
        "brackets": {"template": plain, "script": brackets, "special": ["[THINK]", "[/THINK]"]},
        "spaced": {
            "template": plain,
            "script": ["<|go|>", " Yes", "<|end|>"],
            "pre_tokenizer": spaces,
        },
        "turns": {"template": (ROOT / "tests/text/templates/turns.jinja").read_text()},
    }
    return {name: scripted.write_scripted(make_folder(name), **recipes[name]) for name in recipes}


@pytest.fixture(scope="session")
def shared_text_server(serve, chat_dir, vision_dir, tmp_path_factory):
    """Besides real models, tiny ones whose weights are random and whose tokens are bytes."""
    models = {CHAT: chat_dir, "vision": vision_dir, "ears": TINY / "tiny-audio"}
    for name, call in CALLS.items():
        models[name] = shutil.copytree(models["ears"], tmp_path_factory.mktemp(name) / name)
        (models[name] / "chat_template.jinja").write_text(TEMPLATE.replace("CALL", call))
    models |= write_scripted_models(tmp_path_factory.mktemp)
    models["suggests"] = shutil.copytree(models["ears"], tmp_path_factory.mktemp("own") / "model")
    (models["suggests"] / "generation_config.json").write_text(json.dumps(SUGGESTED))
    flags = [flag for name, folder in models.items() for flag in ("--model", f"{name}={folder}")]
    with serve(*flags, "--image-tiles", 1, "--threads", 1, "--exit-timeout-secs", 0) as running:
        yield running


@pytest.fixture
def text_server(shared_text_server):
    yield shared_text_server
    shared_text_server.close_clients()


@pytest.fixture
def client(text_server):
    with client_of(text_server) as opened:
        yield opened
