"""AgentPin: credentials that tie an agent to a domain."""
