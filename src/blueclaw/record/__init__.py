"""What happened in a run: events, and the fold that makes a run of them."""
