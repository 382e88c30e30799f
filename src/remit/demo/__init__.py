"""The demonstration: a scripted agent, a real gate and a real receiver."""
