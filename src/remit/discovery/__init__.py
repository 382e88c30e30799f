"""Finds the agents, Skills and MCP servers on a machine. Finding something grants it nothing."""
