"""Moved."""

from blueclaw.sources.claude_code.keys import prompt_key as prompt_key
from blueclaw.sources.claude_code.keys import request_key as request_key
from blueclaw.sources.claude_code.keys import row_key as row_key
