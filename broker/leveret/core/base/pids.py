"""Erlang's process ids, made from names, so that tools and events agree on them."""

import hashlib


def pid(node: str, name: str) -> str:
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return f"<{node}.{int.from_bytes(digest[:4])}.{int.from_bytes(digest[4:])}.0>"
