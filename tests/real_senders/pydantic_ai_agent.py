"""Usage: python pydantic_ai_agent.py anthropic|openai MODEL PROMPT"""

import asyncio
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry

protocol, model, prompt = sys.argv[1:]
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()
agent = Agent(f"{'openai-chat' if protocol == 'openai' else protocol}:{model}")


@agent.tool_plain
def weather(city: str) -> str:
    """The weather in a city."""
    if city != "Oslo":
        raise ModelRetry(f"No station in {city}.")
    return "Snow in Oslo."


async def drain(_, events):
    async for _event in events:
        pass


# With a handler it streams, and the scripted model only streams.
asyncio.run(agent.run(prompt, event_stream_handler=drain))
