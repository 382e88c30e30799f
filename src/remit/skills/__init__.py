"""The life of a Skill: scanning, fetching, installing, updating and signing."""
