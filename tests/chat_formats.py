"""Small chat templates, one for each way of writing tool calls that models are known to have."""

from typing import NamedTuple

PROMPT_END, TURN_END = "<|assistant|>\n", "<|stop|>"


class Format(NamedTuple):
    template: str
    start: str
    is_single: bool = False
    ending: str = TURN_END
    prompt_end: str = PROMPT_END


def template_with(calls, *, reply="{{ m.content }}<|stop|>", ending=TURN_END, opened=""):
    """`calls` writes the assistant's `m.tool_calls`. It may use `each`, for a loop that sets `f` to the function."""
    calls = calls.replace("{% each %}", "{% for c in m.tool_calls %}{% set f = c.function %}")
    calls = calls.replace("{% members %}", "{% for k, v in f.arguments.items() %}").replace("{% end %}", "{% endfor %}")
    source = (
        "{% for m in messages %}<|{{ m.role }}|>\n"
        f"{{% if m.tool_calls %}}{{{{ m.content or '' }}}}{calls}{ending}"
        f"{{% elif m.role == 'assistant' %}}{reply}"
        "{% else %}{{ m.content }}<|stop|>{% endif %}{% endfor %}"
        f"{{% if add_generation_prompt %}}<|assistant|>\n{opened}{{% endif %}}"
    )
    return source.replace("\n", "{{ '\\n' }}")  # or Jinja would trim some


def _with(calls, start, *, is_single=False, ending=TURN_END, opened="", **options):
    template = template_with(calls, ending=ending, opened=opened, **options)
    return Format(template, start, is_single, ending, PROMPT_END + opened)


COMMA = "{{ ', ' if not loop.last }}"
JSON_CALL = '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }} }'
RAW_OR_JSON = "{{ v if v is string else v | tojson }}"
_QUOTED = (
    "{% macro w(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}"
    "{% for k, x in v | dictsort(true) %}{{ k }}:{{ w(x) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% elif v is sequence %}[{% for x in v %}{{ w(x) }}{{ ',' if not loop.last }}{% endfor %}]"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)
_ELEMENTS = (
    "{% macro w(v) %}{% if v is string %}{{ v }}{% elif v is mapping %}"
    "{% for k, x in v.items() %}~~<{{ k }}>{{ w(x) }}~~</{{ k }}>{% endfor %}"
    "{% elif v is sequence %}{% for x in v %}~~<li>{{ w(x) }}~~</li>{% endfor %}"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)

FORMATS = {
    "tagged JSON": _with(f"{{% each %}}\n<act>\n{JSON_CALL}\n</act>{{% end %}}", "<act>"),
    "a bare list": _with(f"[{{% each %}}{JSON_CALL}{COMMA}{{% end %}}]", '[{"name":'),
    "an indented list in a fence": _with(
        "Do:\n```json\n{{ m.tool_calls | map(attribute='function') | list | tojson(indent=4) }}\n```",
        'Do:\n```json\n[\n    {\n        "name":',
    ),
    "the whole call as JSON": _with("<acts>{{ m.tool_calls | tojson }}</acts>", "<acts>"),
    "the name last": _with("{% each %}<act>{{ f | tojson(sort_keys=true) }}</act>{% end %}", "<act>"),
    "a printed dict": _with('{% each %}<act>{"name": "{{ f.name }}", "with": {{ f.arguments }} }{% end %}', "<act>"),
    "arguments as text": _with("{% each %}[ACT]{{ f.name + '[WITH]' + f.arguments }}{% end %}", "[ACT]"),
    "ids of nine characters": _with(
        "{% each %}{{ raise_exception('nine') if c.id | length != 9 }}"
        "[ACT]{{ f.name }}[ID]{{ c.id }}[WITH]{{ f.arguments | tojson }}{% end %}",
        "[ACT]",
    ),
    "numbered calls": _with(
        "<|acts_begin|>{% each %}<|act_2|>{{ loop.index }}:{{ f.name }}<|with|>{{ f.arguments | tojson }}{% end %}"
        "<|acts_end|>",
        "<|acts_begin|>",
    ),
    "one call, with an end of its own": _with(
        "{% set f = m.tool_calls[0].function %} for=tools.{{ f.name }}<|body|>{{ f.arguments | tojson }}",
        "for=tools.",
        is_single=True,
        ending="<|wait|>",
        reply="<|body|>{{ m.content }}<|stop|>",
    ),
    "a second call refused": _with(
        f"{{{{ raise_exception('one') if m.tool_calls[1] }}}}{{% each %}}{JSON_CALL}{{% end %}}",
        '{"name":',
        is_single=True,
    ),
    "no end token": _with(
        f"<acts>{{% each %}}{JSON_CALL}\n{{% end %}}</acts>", "<acts>", ending="", reply="{{ m.content }}"
    ),
    "a recipient": _with(
        "{% each %}@@{{ f.name }}\n{{ f.arguments | tojson }}{% end %}",
        "@@",
        reply="@@everyone\n{{ m.content }}<|stop|>",
        opened="@@",
    ),
    "a recipient that the prompt leaves out": _with(
        "{% each %}<|to|>{{ f.name }}<|body|>{{ f.arguments | tojson }}<|sent|>{% end %}",
        "<|to|>",
        reply="<|to|><|text|>{{ m.content }}<|sent|><|stop|>",
    ),
    "a recipient after an empty text": _with(
        "<|sent|><|to|><|text|><|sent|>{% each %}<|to|>{{ f.name }}<|is|>{{ f.arguments | tojson }}<|sent|>{% end %}",
        "<|sent|><|to|>",
        reply="<|sent|><|to|><|text|>{{ m.content }}<|sent|><|stop|>",
        opened="<|sent|><|to|>",
    ),
    "parameters on lines": _with(
        f"{{% each %}}<act>\n<do={{{{ f.name }}}}>\n{{% members %}}<with={{{{ k }}}}>\n{RAW_OR_JSON}\n</with>\n"
        "{% end %}</do>\n</act>{% end %}",
        "<act>",
    ),
    "printed values": _with(
        "{% each %}<act>{{ f.name }}{% members %}<k>{{ k }}</k><v>{{ v }}</v>{% end %}</act>{% end %}", "<act>"
    ),
    "typed parameters": _with(
        '{% each %}<act name="{{ f.name }}">{% members %}<with key="{{ k }}" text="{{ v is string }}">'
        f"{RAW_OR_JSON}</with>{{% end %}}</act>{{% end %}}",
        '<act name="',
    ),
    "CDATA where it is needed": _with(
        "{% each %}<act>{{ f.name }}\n{% members %}<{{ k }}>{% if v is string and '<' in v %}<![CDATA[{{ v }}]]>"
        f"{{% else %}}{RAW_OR_JSON}{{% endif %}}</{{{{ k }}}}>{{% end %}}</act>{{% end %}}",
        "<act>",
    ),
    "python calls": _with(
        f"<acts>[{{% each %}}{{{{ f.name }}}}({{% members %}}{{{{ k }}}}={{{{ v | tojson }}}}{COMMA}{{% end %}}){COMMA}"
        "{% end %}]</acts>",
        "<acts>",
    ),
    "python literals": _with(
        f"[{{% each %}}{{{{ f.name }}}}({{% members %}}{{{{ '%s=%r' | format(k, v) }}}}{COMMA}{{% end %}}){COMMA}"
        "{% end %}]",
        "[",
    ),
    "every value in quotes": _with(
        f'<acts>{{% each %}}{{{{ f.name }}}}({{% members %}}{{{{ k }}}}="{{{{ v }}}}"{COMMA}{{% end %}})\n{{% end %}}',
        "<acts>",
    ),
    "a line for each argument": _with(
        "{% each %}<act>{{ f.name }}\n{% members %}{{ k }}: {{ v | tojson }}\n{% end %}</act>{% end %}", "<act>"
    ),
    "JSON put together by hand": _with(
        '{% each %}<act>{"{{ f.name }}": { {% members %}"{{ k }}": {% if v is string %}"{{ v }}"{% else %}{{ v }}'
        f"{{% endif %}}{COMMA}{{% end %}}}} }}</act>{{% end %}}",
        "<act>",
    ),
    "marked strings": _with(_QUOTED + "{% each %}<act>do:{{ f.name }}{{ w(f.arguments) }}</act>{% end %}", "<act>"),
    "nested elements": _with(_ELEMENTS + "{% each %}<act>{{ f.name }}\n{{ w(f.arguments) }}</act>{% end %}", "<act>"),
}
