"""The .symbi language: its syntax, what its blocks mean, its inline rules and its formatter."""
