"""One module per section. Each has `run(setting)`, which yields its tables."""
