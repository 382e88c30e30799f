"""`executor = "claude_code"`: Claude Code does the work, inside a sandbox, with each of its calls going to the gate."""
