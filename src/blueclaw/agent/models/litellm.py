"""Any provider that LiteLLM knows."""

import os
import warnings
from typing import Any

from blueclaw.agent.models.base import Draft, ModelRequest
from blueclaw.agent.models.openai_chat import ChatModel
from blueclaw.agent.models.sdk import import_heavy


class LiteLLMModel(ChatModel):
    """A model behind LiteLLM, which takes and gives the shapes of Chat Completions."""

    def load(self) -> Any:
        """Import LiteLLM."""
        # Otherwise it fetches lists from GitHub, and loads a .env that nobody has trusted.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
        os.environ["LITELLM_MODE"] = "PRODUCTION"
        warnings.filterwarnings("ignore", module="pydantic")  # about LiteLLM's own types, in the middle of a reply
        litellm = import_heavy("litellm")
        litellm.suppress_debug_info = True
        return litellm

    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft."""
        litellm, endpoint = self.load(), self.endpoint
        draft.ensure_wanted()
        draft.sent = True
        stream = litellm.completion(
            **self._parameters(request),
            base_url=endpoint.base_url,
            api_key=endpoint.api_key,
            timeout=endpoint.timeout,
            max_retries=0,
            drop_params=True,
        )
        self._read(stream, draft)
        # LiteLLM makes up a finish reason when a stream just ends.
        if getattr(stream, "received_finish_reason", "unknown") is None:
            draft.stop_reason = draft.usage = None
