"""A loop of one's own over OpenAI's client, instrumented by OpenTelemetry's own package or by OpenLLMetry.

Usage: INSTRUMENTATION=official|openllmetry python openai_loop_agent.py openai MODEL PROMPT
"""

import json
import os
import sys

from openai import OpenAI
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_, model, prompt = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]


def weather(city):
    if city != "Oslo":
        raise LookupError(f"No station in {city}.")
    return "Snow in Oslo."


def answer(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    while True:
        text, call = "", {"type": "function", "function": {"arguments": ""}}
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in OpenAI().chat.completions.create(model=model, messages=messages, tools=TOOLS, **options):
            for choice in chunk.choices:
                text += choice.delta.content or ""
                for part in choice.delta.tool_calls or ():
                    call.setdefault("id", part.id)
                    call["function"].setdefault("name", part.function.name)
                    call["function"]["arguments"] += part.function.arguments or ""
        if "id" not in call:
            return text
        try:
            result = weather(**json.loads(call["function"]["arguments"]))
        except LookupError as error:
            result = f"Error: {error}"
        messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if os.environ["INSTRUMENTATION"] == "official":
    try:
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    except ImportError:  # its earlier name
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)
    OpenAIInstrumentor().instrument()
    with trace.get_tracer("shop").start_as_current_span("POST /ask"):
        answer(prompt)
else:
    from traceloop.sdk import Traceloop, decorators
    from traceloop.sdk.instruments import Instruments

    Traceloop.init("shop", exporter=OTLPSpanExporter(), instruments={Instruments.OPENAI}, telemetry_enabled=False)
    weather = decorators.tool()(weather)
    decorators.workflow()(answer)(prompt)
