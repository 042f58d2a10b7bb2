"""Arrays of unique items, as the plain array less the few tokens that could only lead to a repeat."""
