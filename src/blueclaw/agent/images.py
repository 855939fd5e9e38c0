"""Recognises the kinds of image that models take."""

import base64
import re

from blueclaw.agent.tools.base import ToolError
from blueclaw.record.messages import Image

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, which is the most that Anthropic takes
SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.S),
}


def media_type_of(head: bytes) -> str | None:
    """The media type of an image that begins with these bytes, or None. The first 12 are enough."""
    return next((name for name, signature in SIGNATURES.items() if signature.match(head)), None)


def image_of(data: bytes) -> Image | None:
    """A file's bytes as an image, or None if they are not one. Raises `ToolError` for one that is too large."""
    media_type = media_type_of(data)
    if media_type is None:
        return None
    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(f"The image is larger than the limit of {MAX_IMAGE_BYTES:,} bytes. Scale it down.", "schema")
    return Image(media_type, base64.b64encode(data).decode())
