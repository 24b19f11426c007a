import urllib.request

import pytest

from queuety.definitions.payloads import PayloadSchema
from queuety.errors import InvalidInput

ORDER = PayloadSchema(
    {
        "required": ["order_id", "lines"],
        "properties": {
            "order_id": {"type": "integer"},
            "day": {"type": "string", "format": "date"},
            "lines": {"type": "array", "default": [], "items": {"$ref": "#/$defs/line"}},
        },
        "$defs": {"line": {"properties": {"count": {"type": "integer", "default": 1}}}},
    }
)


def test_defaults_are_filled_in_a_copy():
    payload = {"order_id": 1, "lines": [{}, {"count": 2}]}
    assert ORDER.check(payload) == {"order_id": 1, "lines": [{"count": 1}, {"count": 2}]}
    assert payload["lines"][0] == {}


def test_a_default_is_not_shared_between_payloads():
    ORDER.check({"order_id": 1})["lines"].append("mine")
    assert ORDER.check({"order_id": 1})["lines"] == []


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ({"orderid": 1}, r"payload\.order_id is required.* Is 'orderid' a misspelling"),
        ({"order_id": 1, "lines": [{"count": "2"}]}, r"payload\.lines\[0\]\.count is not valid"),
        ({"order_id": 1, "day": "01/02/2027"}, r"payload\.day is not valid"),
        ({"order_id": "x" * 10_000}, r"^.{,120} is not of type 'integer'"),
    ],
)
def test_a_refusal_gives_the_path(payload, message):
    with pytest.raises(InvalidInput, match=message):
        ORDER.check(payload)


def test_a_reference_is_never_fetched(monkeypatch):
    fetched = []
    monkeypatch.setattr(urllib.request, "urlopen", fetched.append)
    with pytest.raises(InvalidInput, match="not part of it"):
        PayloadSchema({"$ref": "https://schemas.invalid/order"}).check({})
    assert not fetched
