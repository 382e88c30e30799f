"""ToolClad: tools that a manifest describes, checked by the gate and run in a sandbox."""
