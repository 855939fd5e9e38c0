"""A quick test of whether a text has the words that a claim needs."""

from collections.abc import Iterable
from functools import lru_cache

# Keeps letters, digits, line ends and all that is not ASCII.
_SEPARATORS = bytes(code if chr(code).isalnum() or code == 10 or code > 127 else 32 for code in range(256))
# Words that stand for a backtick, a slash before one, and "Test" after one.
CODE_SPAN, FOLDER, TEST_SPAN = "0code", "0folder", "0test"

Need = Iterable[Iterable[str]]


def bare_words(text: str) -> bytes:
    """In lower case and parted by spaces, line for line."""
    if "`" in text:
        text = text.replace("/`", f" {FOLDER} ").replace("`Test", f"`{TEST_SPAN} Test").replace("`", f" {CODE_SPAN} ")
    return text.encode(errors="replace").lower().translate(_SEPARATORS)


class Cues:
    """Each need is some groups of words. A claim has a word from every group of one of the needs."""

    def __init__(self, needs: Iterable[Need]) -> None:
        self._groups: dict[bytes, int] = {}  # a bit for each group that has the word
        masks, bit = [], 1
        for need in needs:
            first = bit
            for group in need:
                for word in group:
                    for last_part in bare_words(word).split()[-1:]:  # of one with a hyphen or a dot
                        self._groups[last_part] = self._groups.get(last_part, 0) | bit
                bit *= 2
            masks.append(bit - first)
        self._words = frozenset(self._groups)
        self._suffice = lru_cache(4096)(lambda found: any(found & mask == mask for mask in masks))

    def found_in(self, bare: bytes) -> bool:
        found = 0
        for word in self._words.intersection(bare.split()):
            found |= self._groups[word]
        return self._suffice(found)
