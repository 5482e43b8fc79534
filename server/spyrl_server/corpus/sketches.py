"""Small sketches of texts, from which their likeness can be told (MinHash).

A text counts as the set of its runs of 12 letters and digits, whatever its case, accents, white
space and punctuation. Its sample is the smallest hashes of those runs, in order, which like texts
draw alike. Each step takes many texts in one NumPy call, so that an import stays quick.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

SAMPLE = 256
_OPENING = 64_000
"""So many characters are compared, which is more than a game plays of a document."""
_RUN = 12
_BANDS, _HASHES_A_BAND = 20, 3
"""Texts with 60% of their runs in common share a band 99 times in 100."""
_LETTERS_AT_ONCE, _SAMPLES_AT_ONCE = 32_000, 256
"""The arrays of one step fit in a processor's cache."""
_NO_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())

_random = np.random.default_rng(0)
_FIRST, _SECOND = _random.integers(2**64, size=2, dtype=np.uint64) | 1
_SHUFFLES = _random.integers(2**32, size=_BANDS * _HASHES_A_BAND, dtype=np.uint32) | 1
_WEIGHTS = _random.integers(2**63, size=(_BANDS, _HASHES_A_BAND), dtype=np.uint64)

type Samples = NDArray[np.uint32]
"""A row for each text. One with too few runs to fill its row repeats its last hash."""


@dataclass(frozen=True)
class Sketches:
    """Each array has a row for each text."""

    letters: NDArray[np.uint64]
    """The same for texts that differ only in case, accents, white space and punctuation."""
    bands: NDArray[np.uint64]
    """Numbers of which like texts share at least one, and unlike texts seldom any."""
    samples: Samples

    def of(self, rows: list[int]) -> Sketches:
        return Sketches(self.letters[rows], self.bands[rows], self.samples[rows])


def sketches_of(texts: Sequence[str]) -> Sketches:
    letters = [_letters(text[:_OPENING]) for text in texts]
    rests = (b"".join(text[_OPENING:].encode(errors="replace").split()) for text in texts)
    whole = [xxh3_64_intdigest(own + rest) for own, rest in zip(letters, rests, strict=True)]
    samples = np.empty((len(texts), SAMPLE), np.uint32)
    for row, hashes in zip(samples, _sorted_hashes(letters), strict=True):
        _fill(row, hashes)
    bands = np.concatenate([_bands(samples[piece]) for piece in pieces(len(texts))])
    return Sketches(np.array(whole, np.uint64), bands, samples)


def distances(ones: Samples, others: Samples) -> NDArray[np.float64]:
    """For each pair of texts, the share of their runs that only one has (Jaccard's distance)."""
    # Above the last hash of a full sample, there is no telling what its text has.
    tops = [np.where(s[:, -1] > s[:, -2], s[:, -1], np.uint32(2**32 - 1)) for s in (ones, others)]
    top = np.minimum(*tops)[:, None]
    both = np.concatenate((ones, others), axis=1)
    both.sort()
    either = _distinct(both, top)
    return 1 - (_distinct(ones, top) + _distinct(others, top) - either) / either


def pieces(count: int) -> Iterator[slice]:
    """Slices of so many samples, each of the size that is quickest to work on."""
    return (slice(at, at + _SAMPLES_AT_ONCE) for at in range(0, count, _SAMPLES_AT_ONCE))


def _distinct(rows: Samples, top: Samples) -> NDArray[np.int64]:
    """How many different hashes each sorted row has, up to its top."""
    is_new = rows <= top
    is_new[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    counts: NDArray[np.int64] = np.bitwise_count(is_new.view(np.uint64)).sum(1, dtype=np.int64)
    return counts


def _sorted_hashes(letters: Sequence[bytes]) -> Iterator[NDArray[np.uint32]]:
    """The hashes of each text's runs. Short texts are hashed together."""
    group: list[bytes] = []
    size = 0
    for number, own in enumerate(letters, 1):
        group.append(own)
        if (size := size + len(own)) < _LETTERS_AT_ONCE and number < len(letters):
            continue
        windows = np.ndarray(size - 7, "<u8", b"".join(group), strides=(1,)).copy()  # 8 letters
        mixed = windows[: 8 - _RUN] * _FIRST
        windows *= _SECOND
        mixed += windows[_RUN - 8 :]
        mixed >>= 32
        hashes, start = mixed.astype(np.uint32), 0
        for length in map(len, group):
            (runs := hashes[start : start + length - _RUN + 1]).sort()
            yield runs
            start += length
        group, size = [], 0


def _fill(sample: Samples, hashes: NDArray[np.uint32]) -> None:
    for most in (2 * SAMPLE, len(hashes)):  # the first few are enough, unless the text repeats
        first = hashes[:most]
        later = first[1:][first[1:] != first[:-1]][: SAMPLE - 1]
        if len(later) == SAMPLE - 1 or most >= len(hashes):
            break
    sample[0] = hashes[0]
    sample[1 : len(later) + 1] = later
    sample[len(later) + 1 :] = hashes[-1]


def _bands(samples: Samples) -> NDArray[np.uint64]:
    columns = samples.T.copy()
    least = np.stack([(columns * shuffle).min(axis=0) for shuffle in _SHUFFLES], axis=1)
    return np.asarray((least.reshape(-1, *_WEIGHTS.shape) * _WEIGHTS).sum(axis=2), np.uint64)


def _letters(text: str) -> bytes:
    if text.isascii():  # the same result, several times as fast
        letters = text.encode().translate(_folding().data[:256], _NO_LETTERS)
    else:
        folded = _folding().take(np.frombuffer(_wide(text), np.uint32), mode="wrap")
        letters = folded.tobytes().translate(None, b"\0")
    return (letters or _wide(text)).ljust(_RUN)


def _wide(text: str) -> bytes:
    return text.encode("utf-32-le", "replace")


@cache
def _folding() -> NDArray[np.uint8]:
    """One byte for each character, so that a run is as long in any script. 0 is for no letter."""
    return np.array([_byte_of(chr(code)) for code in range(2**16)], np.uint8)


def _byte_of(character: str) -> int:
    if not character.isalnum():
        return 0
    small = character.casefold()[0]
    bare = unicodedata.normalize("NFKD", small)[0].lower()
    return ord(bare) if bare.isascii() else 128 + ord(small) % 127
