"""Slack, Teams and Mattermost."""
