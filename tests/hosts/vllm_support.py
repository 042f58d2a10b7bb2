"""What the vLLM tests share: a small model, settings that fit a CPU, and constraints with independent checks."""

import json
import re

import jsonschema

import real_tokenizers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROCESSOR = "enforcer_vllm:ConstraintProcessor"

# The cache has room for 384 tokens, so a few long requests at once are preempted.
ENGINE = {
    "dtype": "float32",
    "max_model_len": 256,
    "max_num_seqs": 6,
    "block_size": 32,
    "kv_cache_memory_bytes": 18_000_000,
    "gpu_memory_utilization": 0.1,
}

# Only 41 is a valid age, so a back end that skipped `not` would be caught.
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 12},
        "age": {"type": "integer", "minimum": 40, "maximum": 43, "not": {"enum": [40, 42, 43]}},
    },
    "required": ["name", "age"],
}
ESSAY = {
    "type": "object",
    "properties": {"essay": {"type": "string", "minLength": 20}, "done": {"const": True}},
    "required": ["essay", "done"],
}
GBNF = 'root ::= "(" root ")" | "x"'
LARK = 'start: "(" start ")" | "x"'
# Only llguidance reads rules with a parameter, and this one counts to two.
LLGUIDANCE = 'start: sevens::0\nsevens::_ : "7" sevens::incr(_) %if lt(_, 2) | "" %if eq(_, 2)'


def check_json(text, schema):
    jsonschema.validate(json.loads(text), schema)


def check_brackets(text):
    assert re.fullmatch(r"\(*x\)*", text) and text.count("(") == text.count(")")


def tool(name, parameters, **options):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **options}}


def save_agent_tokenizer(folder):
    """The model's tokenizer, in which four tokens that it never writes are Qwen's markers of reasoning and calls."""
    real_tokenizers.from_hub(MODEL).save_pretrained(folder)
    markers = {"<repo_name>": "<think>", "<reponame>": "</think>", "<file_sep>": "<tool_call>"}
    markers["<filename>"] = "</tool_call>"
    for file in folder.glob("*.json"):
        text = file.read_text()
        for old, new in markers.items():
            text = text.replace(json.dumps(old), json.dumps(new))
        file.write_text(text)
    return str(folder)
