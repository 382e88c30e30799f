"""A team's control plane, and the devices that join it."""
