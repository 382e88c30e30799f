"""The resident service: the gate behind an agent socket and an admin socket."""
