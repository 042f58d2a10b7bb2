"""Lazily built automata: regular languages of characters, the lexemes that spell them in bytes, and rules."""
