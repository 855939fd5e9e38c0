"""A quick test of whether a text has the words that a claim needs."""

from collections.abc import Iterable

# Keeps letters, digits, line ends and all that is not ASCII.
_SEPARATORS = bytes(code if chr(code).isalnum() or code == 10 or code > 127 else 32 for code in range(256))
CODE_SPAN, FOLDER = "0code", "0folder"  # words that stand for a backtick, and for a slash before one


def bare_words(text: str) -> bytes:
    """In lower case and parted by spaces, line for line."""
    marked = text.replace("/`", f" {FOLDER} ").replace("`", f" {CODE_SPAN} ") if "`" in text else text
    return marked.encode(errors="replace").lower().translate(_SEPARATORS)


class Cues:
    """A claim needs one of `alone`, or a word from each side of one of the `pairs`."""

    def __init__(self, alone: Iterable[str], *pairs: tuple[Iterable[str], Iterable[str]]) -> None:
        self._alone = _encoded(alone)
        self._pairs = [(_encoded(one), _encoded(other)) for one, other in pairs]
        self._any = self._alone.union(*(one for one, _ in self._pairs))

    def found_in(self, bare: bytes) -> bool:
        words = bare.split()
        if not (found := self._any.intersection(words)):
            return False
        if not self._alone.isdisjoint(found):
            return True
        return any(not (one.isdisjoint(found) or other.isdisjoint(words)) for one, other in self._pairs)


def _encoded(words: Iterable[str]) -> frozenset[bytes]:
    """A word with a hyphen or a dot is known by its last part."""
    return frozenset(bare_words(word).split()[-1] for word in words)
