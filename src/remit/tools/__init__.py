"""ToolClad: tools that are described by a manifest, and run in a sandbox."""
