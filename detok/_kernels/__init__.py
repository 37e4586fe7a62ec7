"""The two ways from an id to its bytes: a table, or a window on the tokenizer's own decode."""
