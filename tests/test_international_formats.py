"""The formats for hosts and addresses that go beyond ASCII."""

import json

import idna
import pytest

from enforcer import JsonSchema
from support import BYTES, accepts, walk

HOST, MAIL = (JsonSchema({"type": "string", "format": name}) for name in ("idn-hostname", "idn-email"))


@pytest.mark.parametrize("host", ["example.org", "münchen.de", "łódź.pl", "пример.рф", "例え.jp", "한국.kr"])
def test_a_host_is_written_in_its_own_script(host):
    assert accepts(HOST, json.dumps(host, ensure_ascii=False))
    assert accepts(MAIL, json.dumps(f"josé@{host}", ensure_ascii=False))


@pytest.mark.parametrize("host", ["-ü.de", "üa--b.de", "a☃.de", "ü..de", "例" * 60 + ".jp"])
def test_a_host_that_does_not_encode_is_refused(host):
    with pytest.raises(idna.IDNAError):
        idna.encode(host)
    assert not accepts(HOST, json.dumps(host, ensure_ascii=False))


def test_random_hosts_encode():
    wide = JsonSchema({"type": "string", "format": "idn-hostname", "pattern": "^[^ -~]{10}"})
    for seed in range(10):
        assert idna.encode(json.loads(walk(wide, BYTES, seed, max_tokens=160))).startswith(b"xn--")
