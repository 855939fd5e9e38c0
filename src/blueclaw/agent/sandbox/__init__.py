"""Operating-system confinement for shell commands."""
