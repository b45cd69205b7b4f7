"""What from_pretrained reads back from the options that it was given."""

import pytest
from tensormount._options import lists_of
from tensormount._pretrained import has_option


@pytest.mark.parametrize(
    ("options", "name", "ending", "expected"),
    [
        ("dequantize,lora=a", "lora", "", True),
        ({"only": "x,lora=a"}, "lora", "", False),
        (r"drop=x\,dequantize", "dequantize", "", False),
        ({"model": "a,b/weights.safetensors"}, "model", "weights.safetensors", True),
        ({"model": "a,b.safetensors"}, "model", "a,b.safetensors", True),
    ],
)
def test_a_comma_in_a_value_does_not_start_another_option(options, name, ending, expected):
    assert has_option(lists_of(options), name, ending) == expected
