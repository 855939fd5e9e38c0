"""What `blueclaw doctor` checks, one module a subject. `report.py` runs them all."""
