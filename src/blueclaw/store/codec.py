"""How bodies and keys are written. All of this is part of the store's format."""

import hashlib
import threading

COMPRESS_ABOVE = 200
# Most events are short and much alike, so zstd starts from this text as its dictionary. It can never change.
DICTIONARY = (
    b'{"role":"assistant","blocks":[{"type":"tool_call","id":"call_","name":"shell_command"},{"type":"tool_result",'
    b'{"type":"span","parent":"","name":"","end":17,"is_agent":true,"attributes":{"gen_ai.operation.name":"chat",'
    b'"gen_ai.request.model":"gpt-","gen_ai.usage.input_tokens":,"gen_ai.usage.output_tokens":},"source":"otlp"}'
    b'{"type":"run","at":17,"part":"","source":"claude-code","goal":"","session_id":"","project":"/Users/",'
    b'"attributes":{"version":"2.1.","git_branch":"main"}}{"type":"run_end","at":17,"status":"success","answer":"'
    b'{"type":"step","at":17,"id":"toolu_01","shared":true,"tool_name":"Bash","input":{"command":"","description":"'
    b'","file_path":"/home/","old_string":"","new_string":""},"call":"msg_01","parent":"agent:"}'
    b'{"type":"step_end","at":17,"id":"toolu_01","shared":true,"status":"success","output":"","sandbox":"bubblewrap"}'
    b'{"type":"call_end","at":17,"id":"msg_01","part":"","shared":true,"model_id":"claude-sonnet-claude-opus-4-",'
    b'"provider":"anthropic","alias":"req_011C","reply":[{"type":"thinking","text":""},{"type":"text","text":""}],'
    b'"stop_reason":"end_turn","stop_reason":"tool_use","usage":{"input_tokens":1,"cache_read_tokens":1,'
    b'"cache_write_tokens":1,"output_tokens":1},"cache_write_1h_tokens":1,"rates":{"input":3.0,"output":15.0,'
    b'"cache_read":0.3,"cache_write":3.75,"cache_write_1h":6.0,"web_search":10.0}}"rates":{"input":5.0,'
    b'"output":25.0,"cache_read":0.5,"cache_write":6.25,"cache_write_1h":10.0,"web_search":10.0}}'
)

_zstd = threading.local()
_blake = hashlib.blake2b(digest_size=8)


def key_hash(key: str) -> int:
    """The 64 bits by which a key is stored."""
    hashed = _blake.copy()  # quicker than making one
    hashed.update(key.encode("utf-8", "replace"))
    return int.from_bytes(hashed.digest(), signed=True)


def packed(json: bytes) -> bytes:
    """JSON as it is stored: compressed, unless it is short."""
    body: bytes = _codec().compress(json) if len(json) > COMPRESS_ABOVE else json
    return body


def unpacked(body: bytes) -> bytes:
    """The JSON in a stored body. Raises ValueError if it is damaged."""
    if body[:1] == b"{":
        return body
    try:
        json: bytes = _codec().decompress(body)
    except (_codec().error, MemoryError) as error:  # a damaged header can state any size
        raise ValueError(str(error)) from None
    return json


def _codec() -> threading.local:
    if not hasattr(_zstd, "compress"):
        import zstandard

        dictionary = zstandard.ZstdCompressionDict(DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
        dictionary.precompute_compress(level=1)
        _zstd.compress = zstandard.ZstdCompressor(level=1, dict_data=dictionary, write_checksum=True).compress
        _zstd.error = zstandard.ZstdError
        _zstd.decompress = zstandard.ZstdDecompressor(dict_data=dictionary).decompress
    return _zstd
