"""Reads a Skill, an MCP server's tools or a manifest, and never runs any of it."""
