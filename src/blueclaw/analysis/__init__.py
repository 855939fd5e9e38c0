"""Figures derived from runs."""
