"""A terminal AI agent that records everything it does, and the tools that read that record."""

__version__ = "0.3.0"
