# Every key is optional. The commented values are the defaults, unless they say "such as".
# API keys go in the environment or in .env, not here.

model:
  provider: PROVIDER  # anthropic, openai, ollama or litellm
  model_id: MODEL_ID
  # effort: medium  # such as; by default the model's own
  # fallback: [anthropic/claude-haiku-4-5-20251001]  # such as; taken on overload or outage
  # base_url: http://localhost:8000/v1  # such as; any compatible server

workspace:
  # The only folder that the agent may change. By default this git repository, or else ~/blueclaw/workspace.
  # path: .  # such as
  # trace_retention_days: 0  # above 0, this folder's older runs are deleted at start

# Add MCP servers as "mcp:<url>" or "mcp:<command with arguments>".
# tools: [web, shell, files, pdf, task]

# http_request asks before it contacts any other domain. Subdomains are included.
# allowlist_domains: []

# context: {strategy: mask, mask_after: 10}  # or summarize, or hybrid
# limits: {max_steps: 100, max_cost: 5.00}  # for each run; max_duration_s too

# More for the shell's sandbox. These take effect after `blueclaw trust`.
# sandbox: {read: [], write: [], network: false}

# Signals that `blueclaw audit` demands of each turn; by default, all of them.
# contract: [tokens, latency, model]  # such as

# A team's database, in place of this machine's SQLite. It takes effect after `blueclaw trust`.
# store: postgresql://user@host/database  # such as

# US dollars a million tokens, for a model that is not on the price list.
# prices: {my-model: {input: 0.50, output: 1.50}}  # such as
