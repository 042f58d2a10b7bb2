"""The rules that write arrays and objects."""
