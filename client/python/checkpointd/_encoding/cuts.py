"""Cuts bytes by their content, so that a change moves only the cuts beside it. docs/encoding.md has the rule."""

import re
from collections.abc import Callable

_LARGE = 16 << 10
_HUGE = 8 << 20
"""Most such items are files, written once. In small chunks they would take three times as long to store."""
_HEAD = 128
"""The start of a large item holds its length, which changes whenever it grows."""
_FACTOR = 0x13C6EF372FE9
_BLOCK = 64 << 10
_MARKS = {least: re.compile(b"\x00[\x01-%c]" % (32768 // least)) for least in (256, 1024, 8192)}


def cut_run(run: bytes) -> list[bytes]:
    """Cuts small items that follow each other."""
    return _cut(run, 256)


def cut_item(item: bytes) -> list[bytes]:
    return [item[:_HEAD], *_cut(item[_HEAD:], 8192 if len(item) > _HUGE else 1024)]


def split_large(chunks: list[bytes], cut: Callable[[bytes], list[bytes]] = cut_item) -> list[bytes]:
    if max(map(len, chunks)) <= _LARGE:
        return chunks
    return [piece for chunk in chunks for piece in (cut(chunk) if len(chunk) > _LARGE else (chunk,))]


def _cut(data: bytes, least: int) -> list[bytes]:
    if len(data) <= least:
        return [data] if data else []
    hashes, find, pieces, start = _rolling_hash(data), _MARKS[least].search, [], 0
    while start < len(data):
        mark = find(hashes, start + least - 2, start + 8 * least)
        end = mark.end() if mark else start + 8 * least
        pieces.append(data[start:end])
        start = end
    return pieces


def _rolling_hash(data: bytes) -> bytes:
    """Each byte of a product depends on the six bytes before it. A loop in Python would be far slower."""
    blocks, carry = [], 0
    for at in range(0, len(data), _BLOCK):
        block = data[at : at + _BLOCK]
        product = (int.from_bytes(block, "little") * _FACTOR + carry).to_bytes(len(block) + 6, "little")
        blocks.append(product[:-6])
        carry = int.from_bytes(product[-6:], "little")
    return b"".join(blocks)
