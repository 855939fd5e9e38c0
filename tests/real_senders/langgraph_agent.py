"""A LangGraph agent that serves a request whose trace began in another service.

Usage: INSTRUMENTATION=openinference|openllmetry|langsmith python langgraph_agent.py openai MODEL PROMPT
"""

import os
import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import ToolNode, create_react_agent
from opentelemetry import context, propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_, model, prompt = sys.argv[1:]
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
if os.environ["INSTRUMENTATION"] == "openinference":
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
elif os.environ["INSTRUMENTATION"] == "openllmetry":
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument()
else:
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_OTEL_ENABLED="true", LANGSMITH_OTEL_ONLY="true")


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    if city != "Oslo":
        raise LookupError(f"No station in {city}.")
    return "Snow in Oslo."


chat = ChatOpenAI(model=model, streaming=True, stream_usage=True)
agent = create_react_agent(chat, ToolNode([weather], handle_tool_errors=True))
context.attach(propagate.extract({"traceparent": f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-01"}))
agent.invoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "customer-7"}})
if os.environ["INSTRUMENTATION"] == "langsmith":
    from langchain_core.tracers.langchain import wait_for_all_tracers

    wait_for_all_tracers()
