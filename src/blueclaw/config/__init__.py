"""blueclaw.yaml, .env, trust and paths."""
