"""NVIDIA OpenShell: a Grant as its policy, its gateways, and a tier that runs commands in its sandboxes."""
