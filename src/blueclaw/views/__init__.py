"""One JSON-ready shape for each view, and its terminal form."""
