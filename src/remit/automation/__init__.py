"""Agents that run unattended: jobs, schedules, webhooks, chat and delivery."""
