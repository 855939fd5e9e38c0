"""Keeps a resource, which a request states once for all its spans, from being stored at full size for each."""

from blueclaw.record.messages import Json

COPY_BYTES = 1500
LEFT_OUT = "blueclaw.attributes_left_out"


class Resources:
    """The resources of one request. Each is kept whole once, and after that only as much as fits `COPY_BYTES`."""

    def __init__(self) -> None:
        self._copies: dict[int, Json] = {}  # by the identity of the whole

    def to_keep(self, resource: Json) -> Json:
        """Return what to store of this resource on one more span."""
        if id(resource) in self._copies:
            return self._copies[id(resource)]
        self._copies[id(resource)] = _smallest_attributes(resource)
        return resource


def _smallest_attributes(resource: Json) -> Json:
    sizes = {name: len(name) + len(str(value)) for name, value in resource.items()}
    kept: Json = {}
    room = COPY_BYTES
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        if room < 0:
            return kept | {LEFT_OUT: len(resource) - len(kept)}
        kept[name] = resource[name]
    return resource
