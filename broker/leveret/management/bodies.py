"""Reads a request's JSON."""

import asyncio
import json
from typing import Any

from aiohttp import web

from leveret.management.replies import Refusal, bad_request
from leveret.operations.fields import Fields, describe_fault

REQUEST_SECONDS = 60


async def read_body(request: web.Request, *, is_file: bool) -> dict[str, Any]:
    """For a file, a refusal says where the fault is."""
    try:
        data = await asyncio.wait_for(_read_bytes(request), REQUEST_SECONDS)
    except TimeoutError:
        raise Refusal(408, "timeout", "the body took too long to arrive") from None
    except ConnectionError:
        raise bad_request("the client hung up before the body had come") from None
    except web.HTTPRequestEntityTooLarge:
        limit = request.client_max_size
        raise Refusal(413, "too_large", f"a request may have at most {limit} bytes") from None
    try:
        return Fields(json.loads(data if data.strip() else b"{}")).values
    except (ValueError, RecursionError) as error:
        raise bad_request(f"not_json: {describe_fault(error)}" if is_file else "not_json") from None


async def _read_bytes(request: web.Request) -> bytes:
    if request.content_type == "multipart/form-data":  # Definitions, as `curl -F` sends them.
        upload = (await request.post()).get("file")
        return upload.file.read() if isinstance(upload, web.FileField) else b""
    return await request.read()
