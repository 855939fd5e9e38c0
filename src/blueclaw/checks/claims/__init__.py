"""Holds what an agent said in its closing message against what the record shows."""
