"""An lm-format-enforcer program on llama.cpp. Run it with the path of a GGUF model."""

import sys

from llama_cpp import Llama, LogitsProcessorList
from lmformatenforcer import RegexParser

from enforcer_lmfe import build_llamacpp_logits_processor  # was: lmformatenforcer.integrations.llamacpp

llm = Llama(sys.argv[1], verbose=False)
processor = build_llamacpp_logits_processor(llm, RegexParser(" [A-Z][a-z]+"))
prompt = "France: Paris\nItaly: Rome\nPortugal:"
print(llm(prompt, logits_processor=LogitsProcessorList([processor]), temperature=0)["choices"][0]["text"].strip())
