"""What an agent can call. Each tool prepares a call, and runs it only when it is given a reservation."""
