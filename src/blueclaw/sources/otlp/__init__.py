"""OpenTelemetry: reading spans and logs, and writing spans."""
