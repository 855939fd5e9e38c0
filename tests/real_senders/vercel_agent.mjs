// Usage: node vercel_agent.mjs anthropic|openai MODEL PROMPT, with PACKAGES naming the folder of node_modules.
// With the AI SDK 7, TELEMETRY names the integration: OpenTelemetry or LegacyOpenTelemetry.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const here = createRequire(`${process.env.PACKAGES}/`);
const load = (name) => import(pathToFileURL(here.resolve(name)));
const [protocol, model, prompt] = process.argv.slice(2);
const ai = await load("ai");
const { z } = await load("zod");
const { NodeTracerProvider, BatchSpanProcessor } = await load("@opentelemetry/sdk-trace-node");
const { OTLPTraceExporter } = await load("@opentelemetry/exporter-trace-otlp-http");

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
if (process.env.TELEMETRY) {
  ai.registerTelemetry(new (await load("@ai-sdk/otel"))[process.env.TELEMETRY]());
}

const weather = ai.tool({
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => {
    if (city !== "Oslo") throw new Error(`No station in ${city}.`);
    return "Snow in Oslo.";
  },
});
const models = {
  anthropic: async () =>
    (await load("@ai-sdk/anthropic")).createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` })(model),
  openai: async () => (await load("@ai-sdk/openai")).openai.chat(model),
};
const options = {
  model: await models[protocol](),
  prompt,
  tools: { weather },
  stopWhen: ai.stepCountIs(5),
  experimental_telemetry: { isEnabled: true },
};
// The scripted model speaks OpenAI's protocol only as a stream.
if (protocol === "openai") await ai.streamText(options).consumeStream();
else await ai.generateText(options).catch(() => (process.exitCode = 1));
await new Promise((resolve) => setTimeout(resolve, 100));
await provider.shutdown();
