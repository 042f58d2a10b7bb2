"""Regular languages of characters as lazy automata, and the regex dialects that are read into them."""
