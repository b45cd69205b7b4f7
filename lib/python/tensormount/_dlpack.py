"""DLPack export, including types such as bfloat16 that NumPy cannot export.

An array of such a type is exported as integers, and the type code in the DLPack capsule is then corrected.
"""

import ctypes
from typing import Any

from tensormount._source import Array

TYPE_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
# The byte offset of DLTensor.dtype.code, for each capsule name.
CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Array, **request: Any) -> Any:
    # Omit unset keywords, which older versions of NumPy do not accept.
    request = {name: value for name, value in request.items() if value is not None}
    if array.dtype.name not in TYPE_CODES:
        return array.__dlpack__(**request)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**request)
    name = name_of(capsule)
    ctypes.c_uint8.from_address(address_of(capsule, name) + CODE_OFFSETS[name]).value = TYPE_CODES[array.dtype.name]
    return capsule


def to_torch(array: Array, type_name: str | None = None) -> Any:
    import torch

    if not type_name and array.dtype.name not in TYPE_CODES:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, type_name or array.dtype.name))
