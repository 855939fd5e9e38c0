"""Sets up the real Codex, Gemini CLI, OpenCode, pi and Copilot CLI against a scripted model on loopback.

BLUECLAW_TEST_AGENTS is a search path, like PATH, that holds whichever of them should be tried.
"""

import itertools
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from blueclaw.sources.registry import source_named
from tests.support.model_server import ModelServer, Say, Seen, _Handler, call

PROGRAMS = {"codex": "codex", "gemini-cli": "gemini", "opencode": "opencode", "pi": "pi", "copilot": "copilot"}
_ids = itertools.count(1)


class AgentModel(ModelServer):
    """Also speaks Gemini's API, and the Responses API as Codex uses it."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _AgentHandler


class _AgentHandler(_Handler):
    def do_POST(self):
        is_gemini = "/models/" in self.path
        if not is_gemini and not self.path.endswith("/responses"):
            return super().do_POST()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "countTokens" in self.path:
            return self._send(200, "application/json", '{"totalTokens": 100}', {})
        body["tools"] = body.get("tools") or [i for i in body.get("input", ()) if i.get("type") == "additional_tools"]
        seen = Seen(self.path, body, {}, 0)
        self.server.seen.append(seen)
        say = self.server.script(seen)
        if say.status != 200:
            error = {"error": {"code": say.status, "message": say.text or "scripted failure"}}
            return self._send(say.status, "application/json", json.dumps(error), {})
        seen.usage = say.usage or {"fresh": 900 + next(_ids), "read": 4000, "written": 0, "output": 50}
        if is_gemini and "stream" not in self.path:
            return self._send(200, "application/json", json.dumps(next(_gemini(say, seen.usage))), {})
        events = (_gemini if is_gemini else _codex)(say, seen.usage)
        return self._send(200, "text/event-stream", "".join(f"data: {json.dumps(e)}\n\n" for e in events), {})


def _gemini(say, usage):
    parts = [{"text": say.text}] if say.text else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in say.calls]
    prompt = usage["fresh"] + usage["read"]
    counts = {"promptTokenCount": prompt, "cachedContentTokenCount": usage["read"], "thoughtsTokenCount": 20}
    counts |= {"candidatesTokenCount": usage["output"] - 20, "totalTokenCount": prompt + usage["output"]}
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": counts,
    }


def _codex(say, usage):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": say.text}]}
    items = [said] if say.text else []
    for name, given in say.calls:
        namespace, _, name = name.rpartition(".")
        item = {"name": name, "call_id": f"call_{next(_ids)}", **({"namespace": namespace} if namespace else {})}
        if isinstance(given, str):
            items.append({"type": "custom_tool_call", "input": given, **item})
        else:
            items.append({"type": "function_call", "arguments": json.dumps(given), **item})
    id, prompt = f"resp_{next(_ids)}", usage["fresh"] + usage["read"]
    yield {"type": "response.created", "response": {"id": id}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    counts = {"input_tokens": prompt, "output_tokens": usage["output"], "total_tokens": prompt + usage["output"]}
    counts["input_tokens_details"] = {"cached_tokens": usage["read"]}
    yield {"type": "response.completed", "response": {"id": id, "usage": counts}}


def script(text):
    """A reply in Codex's code mode."""
    return Say(calls=[("exec", text)])


@dataclass
class AgentCli:
    """One agent, with a home folder of its own. `options` let it run any command without asking."""

    name: str
    home: Path
    folder: Path
    environment: dict
    options: list

    def run(self, prompt, *options, resume=None):
        command = source_named(self.name).headless_command(prompt, [*self.options, *options], None, resume)
        quiet = {"capture_output": True, "text": True, "timeout": 180}
        return subprocess.run(command, input=prompt, cwd=self.folder, env=self.environment, **quiet)

    def shell(self, command):
        """A reply that runs a command."""
        if self.name == "codex":
            return script(f"text((await tools.exec_command({json.dumps({'cmd': command})})).output);")
        return call("run_shell_command" if self.name == "gemini-cli" else "bash", command=command, description="Run it")

    def edit(self, name, old, new):
        """A reply that replaces a line of a file."""
        path = str(self.folder / name)
        patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return {
            "codex": script(f"text(await tools.apply_patch({json.dumps(patch)}));"),
            "gemini-cli": call("replace", file_path=path, instruction="Fix it.", old_string=old, new_string=new),
            "opencode": call("edit", filePath=path, oldString=old, newString=new),
            "pi": call("edit", path=name, edits=[{"oldText": old, "newText": new}]),
            "copilot": call("edit", path=path, old_str=old, new_str=new),
        }[self.name]


def agent_cli(name, home, folder, url):
    """Skips the test unless the agent is installed."""
    path = os.environ.get("BLUECLAW_TEST_AGENTS", "")
    if not path or not shutil.which(PROGRAMS[name], path=path):
        pytest.skip(f"BLUECLAW_TEST_AGENTS has no {PROGRAMS[name]}")
    files, variables, options = _setups(url)[name]
    for file, content in files.items():
        (home / file).parent.mkdir(parents=True, exist_ok=True)
        (home / file).write_text(content if isinstance(content, str) else json.dumps(content))
    environment = {"HOME": str(home), "PATH": f"{path}:/usr/local/bin:/usr/bin:/bin", "TERM": "xterm", **variables}
    return AgentCli(name, home, folder, environment, options)


def _setups(url):
    codex = (
        'model_provider = "local"\nmodel = "gpt-5.6-sol"\ncheck_for_update_on_startup = false\n'
        'analytics.enabled = false\n[model_providers.local]\nname = "local"\nenv_key = "LOCAL_KEY"\n'
        f'base_url = "{url}/v1"\nwire_api = "responses"\n'
    )
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "model": {"name": "gemini-3.8-flash"},
    }
    opencode = {
        "autoupdate": False,
        "share": "disabled",
        "model": "anthropic/claude-sonnet-4-6",
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}},
    }
    copilot = {"OFFLINE": "true", "PROVIDER_TYPE": "anthropic", "PROVIDER_BASE_URL": url, "PROVIDER_API_KEY": "dummy"}
    return {
        "codex": ({".codex/config.toml": codex}, {"LOCAL_KEY": "dummy"}, ["--sandbox", "danger-full-access"]),
        "gemini-cli": (
            {".gemini/settings.json": gemini},
            {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url},
            ["--yolo"],
        ),
        "opencode": ({".config/opencode/opencode.json": opencode}, {"OPENCODE_DISABLE_MODELS_FETCH": "1"}, ["--pure"]),
        "pi": (
            {".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": url}}}},
            {"PI_OFFLINE": "1", "ANTHROPIC_API_KEY": "dummy"},
            ["--model", "anthropic/claude-sonnet-4-6"],
        ),
        "copilot": (
            {},
            {f"COPILOT_{name}": value for name, value in (copilot | {"MODEL": "claude-sonnet-4-6"}).items()},
            ["--allow-all-tools"],
        ),
    }
