"""Where events are kept, with the indexed summaries that make them quick to query."""
