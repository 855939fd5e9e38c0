"""Usage: python strands_agent.py anthropic|openai MODEL PROMPT"""

import sys

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    if city != "Oslo":
        raise LookupError(f"No station in {city}.")
    return "Snow in Oslo."


protocol, name, prompt = sys.argv[1:]
StrandsTelemetry().setup_otlp_exporter()
model = AnthropicModel(model_id=name, max_tokens=1000) if protocol == "anthropic" else OpenAIModel(model_id=name)
Agent(model=model, tools=[weather], callback_handler=None)(prompt)
