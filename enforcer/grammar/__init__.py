"""Context-free grammars, in Lark's syntax and in GBNF, as rules."""
