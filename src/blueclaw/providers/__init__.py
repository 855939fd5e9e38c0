"""What is particular to model providers: their wire formats, their models and their prices."""
