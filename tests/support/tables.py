"""LevelDB's table, which the index of a TensorFlow checkpoint is."""

import struct

from support.writers import varint


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def masked_crc(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def snappy_literals(data):
    """Valid Snappy, though no smaller."""
    return varint(len(data)) + struct.pack("<BH", 61 << 2, len(data) - 1) + data


def table_block(entries, compress=None, kind=1):
    body = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
    body += struct.pack("<II", 0, 1)
    body = compress(body) + bytes([kind]) if compress else body + b"\0"
    return body + masked_crc(body)


def table_around(block, **compression):
    index = table_block([(b"\xff", varint(0) + varint(len(block) - 5))], **compression)
    footer = (b"\0\0" + varint(len(block)) + varint(len(index) - 5)).ljust(40, b"\0")
    return block + index + footer + struct.pack("<Q", 0xDB4775248B80FB57)
