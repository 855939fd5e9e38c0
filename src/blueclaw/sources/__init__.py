"""Translations of other programs' data into events."""
