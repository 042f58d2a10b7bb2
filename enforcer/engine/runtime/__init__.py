"""Limits, the tables in which results are remembered, and the operation through which code reaches both."""
