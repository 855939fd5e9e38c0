"""Gives each claim its verdict, by a named rule."""
