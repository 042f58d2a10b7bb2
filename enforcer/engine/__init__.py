"""Masks and moves over exact token bytes. It knows no JSON Schema and no host."""
