"""The timeline of a whole run as an SVG file, for where no script runs."""

from __future__ import annotations

import base64
import colorsys
import re
import struct
import zlib
from html import escape

import numpy as np

from .. import units
from ..trace.arrays import Array, appended, ranges
from ..trace.frames import us
from .protocol.timeline import Tile
from .timeline import first_screen, viewport
from .timeline.tracks import Tracks

WIDTH_PX = 960
_GUTTER_PX, _ROW_PX, _RULER_PX = 170, 15, 20
_PLOT_PX = WIDTH_PX - _GUTTER_PX
_ROWS, _MAX_LABELS = 22, 120
# The hue, in degrees, and the saturation of each slice colour: those of names, then of parts.
_HUES = [(360 * i / viewport.COLOURS, 0.52) for i in range(viewport.COLOURS)]
_HUES += [(29, 0.85), (215, 0.8), (267, 0.6), (172, 0.5), (50, 0.7), (217, 0.14)]
# The palette holds each slice colour, then a darker edge for each, then the background.
_EDGE, _BLANK = len(_HUES), 2 * len(_HUES)
# Characters that XML cannot hold, even escaped.
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff\ud800-\udfff]")


def svg(tracks: Tracks) -> str:
    """The slices are a bitmap, whose size does not grow with their number."""
    span_ps = tracks.trace.span_ps
    tile = first_screen.top_rows(tracks, _ROWS, 0, span_ps, viewport.MAX_SLICES)
    left, right = _extents_px(tile, us(span_ps))
    line = np.repeat(np.arange(len(tile.sizes)), tile.sizes)
    height = max(len(tile.sizes), 1) * _ROW_PX
    bitmap = base64.b64encode(_png(_pixels(tile, line, left, right))).decode()

    def baseline(row: int) -> int:
        return _RULER_PX + row * _ROW_PX + 11

    labels = [
        _label(_GUTTER_PX + _PLOT_PX * i / 5, 13, units.duration(us(span_ps) * i / 5), 100, "#667")
        for i in range(5)
    ]
    labels += [
        _label(4, baseline(i), tracks.shown[tile.tracks[i]].name, _GUTTER_PX - 8)
        for i in np.flatnonzero(np.diff(tile.tracks, prepend=-1)).tolist()
    ]
    labels += [
        _label(_GUTTER_PX + left[i] + 3, baseline(line[i]), tile.names[tile.name[i]], room - 4)
        for i in np.argsort(left - right)[:_MAX_LABELS]
        if (room := right[i] - left[i]) > 30 and tile.name[i] < len(tile.names)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH_PX} {_RULER_PX + height + 4}"'
        ' font-family="sans-serif" font-size="10.5"><rect width="100%" height="100%" fill="#fff"/>'
        f'<image x="{_GUTTER_PX}" y="{_RULER_PX}" width="{_PLOT_PX}" height="{height}" '
        f'href="data:image/png;base64,{bitmap}"/>{"".join(labels)}</svg>'
    )


def _label(x: float, y: float, content: str, room_px: float, fill: str = "#000") -> str:
    fitted = _NOT_XML.sub(" ", units.shorten(content, max(int(room_px / 6), 2)))
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{fill}">{escape(fitted)}</text>'


def _extents_px(tile: Tile, span_us: float) -> tuple[Array, Array]:
    """As on the live timeline, a slice that stands for several fills its bucket.

    The last of them may reach into the next bucket, so it also joins a slice that starts there.
    """
    several = tile.count > 1
    first = np.where(several, np.floor(tile.left), tile.left)
    following = appended(tile.left[1:], np.inf)
    following[np.cumsum(tile.sizes[tile.sizes > 0]) - 1] = np.inf
    reach = np.where(following < first + 2, following, first + 1)
    last = np.where(several, np.maximum(tile.right, reach), tile.right)
    scale = tile.bucket_us / max(span_us, 1e-6) * _PLOT_PX
    left = np.clip(np.rint(first * scale), 0, _PLOT_PX - 1).astype(int)
    return left, np.clip(np.rint(last * scale), left + 1, _PLOT_PX).astype(int)


def _pixels(tile: Tile, line: Array, left: Array, right: Array) -> Array:
    rows = np.full((max(len(tile.sizes), 1), _PLOT_PX), _BLANK, np.uint8)
    width = right - left
    rows[np.repeat(line, width), ranges(left, width)] = np.repeat(tile.colour, width)
    # An edge rather than a gap parts neighbours, or a row of short slices would look idle.
    wide = width > 3
    rows[line[wide], right[wide] - 1] = tile.colour[wide] + _EDGE
    pixels = np.repeat(rows, _ROW_PX, axis=0)
    pixels[_ROW_PX - 1 :: _ROW_PX] = _BLANK
    return pixels


def _png(pixels: Array) -> bytes:
    palette = bytes(
        round(255 * part)
        for lightness in (0.74, 0.62)
        for hue, saturation in _HUES
        for part in colorsys.hls_to_rgb(hue / 360, lightness, saturation)
    )
    # Each line starts with its filter, which is none.
    lines = np.pad(pixels, ((0, 0), (1, 0)))
    chunks = [
        b"IHDR" + struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], 8, 3, 0, 0, 0),
        b"PLTE" + palette + b"\xff\xff\xff",
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
