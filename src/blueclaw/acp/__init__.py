"""The Agent Client Protocol, by which editors such as Zed use the agent."""
