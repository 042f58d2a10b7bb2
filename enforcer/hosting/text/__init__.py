"""From tokens to the text that a client sees: characters, then channels, then stop strings, then pieces."""
