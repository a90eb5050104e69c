"""What an encrypted header and an encrypted record look like. Both use AES-256-GCM with a random nonce.

    header    CRC-32, the tag 0x80, the id of a key of the key file, the nonce, and an encrypted `Envelope`
    record    the nonce, and the encrypted record

A header's key is derived from that key and the thread's with HKDF, so it opens nowhere else, and no key sees enough
nonces to repeat one. A record is under the data key of its prefix, with its own key as the associated data.
"""

import os
import zlib
from functools import lru_cache

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from checkpointd_server.engine.format.envelope import ENCRYPTED

_NONCE_BYTES = 12
_HEADER_START = 13


class Envelope(msgspec.Struct, array_like=True, gc=False):
    header: bytes
    """As the engine has sealed it."""
    data_keys: dict[bytes, bytes] = {}
    """By the first bytes of the records' keys, which are drawn anew for each thread that gets this id."""
    has_plain: bool = False
    """Some records are from before encryption. Without this mark a plain one is refused."""


_decode = msgspec.msgpack.Decoder(Envelope).decode
_cipher = lru_cache(1024)(AESGCM)


def new_data_key() -> bytes:
    return AESGCM.generate_key(256)


def encrypt(key: bytes, place: bytes, data: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(key).encrypt(nonce, data, place)


def decrypt(key: bytes | None, place: bytes, stored: bytes) -> bytes | None:
    """None unless this key has encrypted just this, for this place."""
    if not key or len(stored) < _NONCE_BYTES:
        return None
    try:
        return _cipher(key).decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], place)
    except InvalidTag:
        return None


@lru_cache(1024)
def _header_key(key: bytes, thread: bytes) -> bytes:
    return HKDFExpand(SHA256(), 32, b"checkpointd header" + thread).derive(key)


def wrap(key_id: bytes, key: bytes, thread: bytes, envelope: Envelope) -> bytes:
    body = bytes((ENCRYPTED,)) + key_id + encrypt(_header_key(key, thread), b"", msgspec.msgpack.encode(envelope))
    return zlib.crc32(body).to_bytes(4) + body


def unwrap(key: bytes, thread: bytes, stored: bytes) -> Envelope | None:
    data = decrypt(_header_key(key, thread), b"", stored[_HEADER_START:])
    return None if data is None else _decode(data)


def key_id_of(stored: bytes) -> bytes:
    """Empty for a header that is plain, or that fails its checksum."""
    is_encrypted = len(stored) > 4 and stored[4] == ENCRYPTED and zlib.crc32(stored[4:]).to_bytes(4) == stored[:4]
    return stored[5:_HEADER_START] if is_encrypted else b""
