"""The sources whose runs come in a format that nobody can add to, although no history reader's mark may be on them.

Those are runs that arrive as telemetry or as loose files, and runs that were stored before readers left a mark.
"""

FIXED_FORMATS = ("claude-code", "codex", "chat-log", "blueclaw-pypi")
