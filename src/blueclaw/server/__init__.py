"""The ways in and out for other agents: files, OTLP over HTTP, and forwarding."""
