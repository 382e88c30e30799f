"""The slash commands. Each is a thin call into what the command line uses."""
