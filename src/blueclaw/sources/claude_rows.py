"""Moved."""

from blueclaw.sources.claude_code.source import SOURCE as SOURCE
