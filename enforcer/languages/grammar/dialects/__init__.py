"""Readers of llguidance's syntax and of GBNF, which reach past text to tokens and schemas."""
