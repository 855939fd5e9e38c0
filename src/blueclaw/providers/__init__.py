"""The wire formats of the model APIs, which the agent, the sources and the SDK all read."""
