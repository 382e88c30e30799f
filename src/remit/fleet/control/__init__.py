"""The control plane. It needs the extra `fleet`."""
