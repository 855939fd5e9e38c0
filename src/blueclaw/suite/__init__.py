"""Regression tests for agents."""
