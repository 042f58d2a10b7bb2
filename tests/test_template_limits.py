"""A template comes with a model, so the work of rendering it is bounded."""

import pytest

from chat_formats import FORMATS
from enforcer.hosting import render_chat

ASK = [{"role": "user", "content": "Go."}]


def repeated(start, step, end=""):
    return f"{{% set n = namespace(v={start}) %}}{{% for _ in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}{end}"


@pytest.mark.parametrize(
    "template",
    [
        "{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}",
        "{% set r = range(100000) %}{% for i in r %}{% for j in r if false %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% for i in [60, 60] recursive %}{{ loop([i - 1, i - 1]) if i }}{% endfor %}",
        "{% for i in range(100000) %}{{ range(100000) | sum }}{% endfor %}",
        "{% set r = range(100000) | list %}{% for i in r %}{{ -1 in r }}{% endfor %}",
        "{% set r = range(100000) | list %}{{ r | select('in', r) | list }}",
        repeated("'a'", "n.v ~ n.v"),
        repeated("'a'", "n.v + n.v"),
        repeated("3", "n.v * n.v"),
        repeated("'aa'", "n.v | replace('a', n.v)"),
        repeated("'aa'", "n.v.join(n.v)"),
        repeated("'a'", "'{0}{0}'.format(n.v)"),
        repeated("[]", "[n.v, n.v]", "{{ n.v }}"),
        repeated("[]", "[n.v, n.v]", "{{ n }}"),
        "{{ 'a' * 10**10 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(10000000000) }}",
        "{{ '%10000000000s' % 'a' }}",
        "{{ '{:{}}'.format('a', 10000000000) }}",
        "{{ [1] | tojson(indent=10000000000) }}",
    ],
)
def test_endless_work_is_refused(template):
    with pytest.raises(ValueError, match=r"steps to render|too large a number"):
        render_chat(template, ASK)


def test_a_long_chat_is_within_the_limit():
    look_back = "{% for m in messages %}{% for n in messages if n.role == 'tool' %}{% endfor %}{% endfor %}"
    chat = [{"role": "user", "content": "word " * 2000}] * 300
    assert render_chat(look_back + FORMATS["tagged JSON"].template, chat).count("word") == 600_000
