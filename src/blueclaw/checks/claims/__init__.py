"""Holds a message against the record: `extract` finds its claims, `evidence` reads the steps, `judge` decides."""
