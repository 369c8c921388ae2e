"""TOML and JSON model files, which share one schema."""
