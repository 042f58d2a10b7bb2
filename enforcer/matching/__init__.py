"""Runs automata over tokens: states, masks and the token budget."""
