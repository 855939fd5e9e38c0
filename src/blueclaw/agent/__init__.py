"""blueclaw's own agent."""
