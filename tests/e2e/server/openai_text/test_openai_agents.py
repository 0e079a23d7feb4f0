"""OpenAI's Agents SDK, with its default API. The model is small, so each choice is forced."""

import asyncio
from typing import Literal

import agents
import openai
import pydantic
import pytest
from agents import Agent, ModelSettings, RunConfig, Runner, SQLiteSession, function_tool

from tests.e2e.server.language import CHAT

# Its traces would go to OpenAI.
agents.set_tracing_disabled(True)
agents.set_trace_processors([])


class Forecast(pydantic.BaseModel):
    sky: Literal["sunny", "cloudy"]


@pytest.fixture(params=["whole", "streamed"])
def run(text_server, request):
    async def run_once(agent, text, **options):
        url = f"http://{text_server.http_address}/v1"
        async with openai.AsyncOpenAI(
            base_url=url, api_key="unused", max_retries=0, _strict_response_validation=True
        ) as client:
            options["run_config"] = RunConfig(
                model=CHAT,
                model_provider=agents.OpenAIProvider(openai_client=client),
                model_settings=ModelSettings(temperature=0, max_tokens=100),
                tracing_disabled=True,
            )
            if request.param == "whole":
                return await Runner.run(agent, text, **options)
            result = Runner.run_streamed(agent, text, **options)
            events = [each async for each in result.stream_events()]
            raw = {each.data.type for each in events if each.type == "raw_response_event"}
            assert "response.output_text.delta" in raw
            return result

    return lambda *arguments, **options: asyncio.run(run_once(*arguments, **options))


@pytest.mark.parametrize("chained", [False, True])
def test_an_agent_hands_off_to_one_that_calls_a_tool(run, chained):
    asked = []

    @function_tool(is_enabled=lambda *_: not asked)
    def weather(city: Literal["Oslo", "Paris"]) -> str:
        """Tells the weather in a city."""
        asked.append(city)
        return "sunny"

    forecaster = Agent(
        "forecaster",
        tools=[weather],
        output_type=Forecast,
        model_settings=ModelSettings(tool_choice="weather"),
    )
    triage = Agent(
        "triage",
        instructions="Pass the question on.",
        handoffs=[forecaster],
        model_settings=ModelSettings(tool_choice="required", parallel_tool_calls=False),
    )
    result = run(triage, "How is the weather in Paris?", auto_previous_response_id=chained)
    assert result.last_agent is forecaster and isinstance(result.final_output, Forecast)
    assert len(asked) == 1 and result.context_wrapper.usage.requests == 3


def test_a_session_and_a_previous_response_remember_alike(run):
    agent, session = Agent("helper", instructions="Be brief."), SQLiteSession("one")
    first = run(agent, "What is the capital of France?", session=session)
    assert "Paris" in first.final_output
    question = "And of Italy?"
    remembered = run(agent, question, session=session)
    chained = run(agent, question, previous_response_id=first.last_response_id)
    session.close()
    assert "Rome" in remembered.final_output and chained.final_output == remembered.final_output
    sizes = [each.context_wrapper.usage.input_tokens for each in (first, remembered, chained)]
    assert sizes[0] < sizes[1] == sizes[2]
