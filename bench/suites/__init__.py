"""One module per suite. Each has `run(setting)`, which yields its tables."""
