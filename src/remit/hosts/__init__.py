"""The agent hosts: their events, their answers, and the hooks in their settings."""
