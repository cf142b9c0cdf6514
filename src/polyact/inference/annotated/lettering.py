"""Names in any script as pixels. Matplotlib shapes and orders the letters; this finds fonts that have them."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np
from anyascii import anyascii
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from PIL import Image

from polyact.terminal import say

USUAL = "DejaVu Sans"  # comes with Matplotlib, and has Latin, Greek, Cyrillic, Arabic and Hebrew
LONGEST = 60


@lru_cache(maxsize=512)
def lettering(text: str, size: int, widest: int) -> Image.Image:
    """A mask of one line of `size` pixels to the em, made smaller if it would be wider than `widest`."""
    text, families = legible(text)
    font = FontProperties(family=list(families), size=size)
    width = RendererAgg(1, 1, 72).get_text_width_height_descent(text, font, ismath=False)[0]
    if width > widest:
        font.set_size(size * widest / width)
    canvas = RendererAgg(int(min(width, widest)) + 3, round(1.5 * size), 72)
    canvas.draw_text(canvas.new_gc(), 1, 1.1 * size, text, font, 0)
    return Image.fromarray(np.array(canvas.buffer_rgba())[..., 3])


@lru_cache(maxsize=512)
def legible(text: str) -> tuple[str, tuple[str, ...]]:
    """One line of text, and the font families that show it. Letters that no font has are spelt in Latin ones."""
    text = " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())
    text = unicodedata.normalize("NFC", text if len(text) <= LONGEST else text[: LONGEST - 1] + "…") or " "
    missing, families = {c for c in text if unicodedata.category(c) != "Cf"}, []
    for family in _families():
        if shown := missing & _letters(family):
            missing -= shown
            families.append(family)
        if not missing:
            break
    if missing:
        _say_once("No installed font has the letters of some names, so they are spelt in Latin ones. Noto has them.")
        text = "".join(anyascii(c) or f"<{ord(c):X}>" if c in missing else c for c in text)
    return text, tuple(dict.fromkeys([*families, USUAL]))


def _families() -> Iterator[str]:
    yield USUAL
    yield from _other_families()


@cache
def _other_families() -> list[str]:
    # Matplotlib's own list is as old as its cache, and lacks a font that was installed for this purpose.
    for file in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(file)
    names = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight in (400, "normal")}
    # A "last resort" font claims every letter, and draws a box for each.
    usable = (name for name in names if "lastresort" not in name.lower().replace(" ", ""))
    return sorted(usable, key=lambda name: ("Sans" not in name, name))


@cache
def _letters(family: str) -> frozenset[str]:
    try:
        font = FT2Font(fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False))
    except OSError, RuntimeError, ValueError:
        return frozenset()
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()


_say_once = cache(say)
