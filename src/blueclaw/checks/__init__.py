"""Run in, findings out."""
