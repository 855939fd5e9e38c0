"""Adapters from the record's messages to each provider's SDK."""
