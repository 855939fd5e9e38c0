"""Keeps what each step changes in the workspace, and puts it back."""
