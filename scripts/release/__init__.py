"""Builds, signs and verifies a release. docs/releasing.md says how."""
