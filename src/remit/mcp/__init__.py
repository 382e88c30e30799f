"""The MCP proxy: its transports, its pins, and the servers that remit knows."""
