"""Imports histories and files into the store, and keeps them current."""
