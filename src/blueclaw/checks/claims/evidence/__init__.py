"""Reads what the steps of a conversation did. It knows nothing of claims."""
