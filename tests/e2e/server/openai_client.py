"""OpenAI's stock client, for the audio and the text API."""

import openai

from tests.e2e.server.harness import PATIENCE


def client_of(server):
    """It checks each answer against the package's own types."""
    return openai.OpenAI(
        base_url=f"http://{server.http_address}/v1",
        api_key="unused",
        max_retries=0,
        timeout=PATIENCE,
        _strict_response_validation=True,
    )
