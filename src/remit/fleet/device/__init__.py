"""A device's side of the fleet. It needs only the base install."""
