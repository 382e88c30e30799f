"""Containment: what the gate cannot see inside, the kernel confines."""
