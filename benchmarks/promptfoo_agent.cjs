// promptfoo has no agent of its own, so this is the least that does the same job: no sandbox, and no record.
const { exec } = require("node:child_process");
const { cp, mkdtemp, rm } = require("node:fs/promises");
const { tmpdir } = require("node:os");
const { promisify } = require("node:util");

const TOOLS = [{ name: "shell_command", description: "Run a command.", input_schema: { type: "object" } }];

async function ask(messages) {
  const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "claude-sonnet-4-6", max_tokens: 1000, system: "Work.", tools: TOOLS, messages }),
  });
  return (await response.json()).content;
}

module.exports = class Agent {
  id() {
    return "agent";
  }

  async callApi(prompt) {
    const cwd = await mkdtemp(`${tmpdir()}/case-`);
    await cp("project", cwd, { recursive: true });
    const messages = [{ role: "user", content: prompt }];
    for (;;) {
      const content = await ask(messages);
      const call = content.find((block) => block.type === "tool_use");
      if (!call) {
        await promisify(exec)("grep -q 1 out.txt", { cwd });
        await rm(cwd, { recursive: true });
        return { output: content[0].text };
      }
      const { stdout } = await promisify(exec)(call.input.command, { cwd });
      const result = { type: "tool_result", tool_use_id: call.id, content: stdout || "(no output)" };
      messages.push({ role: "assistant", content }, { role: "user", content: [result] });
    }
  }
};
