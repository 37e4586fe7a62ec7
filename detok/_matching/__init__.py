"""Finding stop strings and section markers in text that arrives in pieces."""
