"""The chain of signed receipts, and its store. docs/ledger.md defines the format."""
