"""A field at its default is not stored, so each default is part of the data format."""

from typing import get_args

import msgspec
import pytest

from queuety.engine import codec
from queuety.records import inputs, position, timeline
from queuety.records.large_values import Ref
from queuety.records.paged_list import PagedList
from queuety.records.signals import Signal
from queuety.records.state import Delta, Layer, Segment

STORED = [
    *timeline.KINDS,
    *get_args(codec._AnyFrame),
    *(inputs.Dispatch, inputs.Delivery, PagedList, Delta, Layer, Segment, Ref, Signal),
    *(position.Position, position.Strand, position.Origin, position.Timer, position.Compensation),
    *(position.MachinePosition, position.Suspension, position.StrandEnd, position.Unfinished),
]
NOT_EMPTY = {"strand": "main", "attempt": 1}


@pytest.mark.parametrize("kind", STORED, ids=lambda kind: kind.__name__)
def test_a_field_that_is_absent_reads_as_empty(kind):
    assert kind.__struct_config__.omit_defaults
    for field in msgspec.structs.fields(kind):
        if field.default is not msgspec.NODEFAULT and field.default:
            assert field.default == NOT_EMPTY[field.name], field.name
