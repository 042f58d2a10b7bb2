"""Context-free grammars, in Lark's syntax and in GBNF, as rules."""

LONGEST_GRAMMAR = 2 << 20
SYNTAXES = ("lark", "gbnf", "llguidance")
# Two more, for what hosts call Lark: as `xgrammar.Grammar.from_lark` reads it, and as any of vLLM's back ends can.
XGRAMMARS_LARK, VLLMS_LARK = "lark in XGrammar", "lark in vLLM"
