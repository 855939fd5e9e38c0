"""Moved."""

from blueclaw.sources.claude_code.thread import prompt_key as prompt_key
from blueclaw.sources.claude_code.thread import request_key as request_key
from blueclaw.sources.claude_code.thread import row_key as row_key
