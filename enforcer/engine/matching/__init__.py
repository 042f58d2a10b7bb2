"""Rules, states and masks, and the matcher that follows one output."""
