"""Packages one agent, and starts it with Docker, on Cloud Run or on AWS."""
