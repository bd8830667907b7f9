"""Photos stored as a grid of tiles, as iPhones save HEIC. PyAV gives the tiles as streams, and not their layout."""

from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from poseclock.errors import SourceError
from poseclock.sources.frame import Frame


def has_tiles(container: InputContainer) -> bool:
    is_heif = "mif1" in container.metadata.get("compatible_brands", "")
    return is_heif and any(stream.disposition & av.stream.Disposition.dependent for stream in container.streams.video)


def read_tiled_photo(path: Path, container: InputContainer, max_pixels: int) -> Frame:
    """Return the primary image. libheif applies its crop, rotation and mirroring."""
    import pillow_heif

    try:
        complete = {packet.stream_index for packet in container.demux() if packet.size and not packet.is_corrupt}
        if any(stream.index not in complete for stream in container.streams.video):  # libheif would leave them blank
            raise SourceError(str(path), "the tiled photo is damaged: some of its tiles are missing")
        image = pillow_heif.open_heif(path)
        width, height = image.size
        if width * height > max_pixels:
            raise SourceError(str(path), f"{width}x{height} is over the limit of {max_pixels:,} pixels")
        return Frame.from_rgb(0, np.atleast_3d(np.asarray(image))[..., [0, 1, 2] if "RGB" in image.mode else [0, 0, 0]])
    except (av.FFmpegError, ValueError, EOFError, SyntaxError, RuntimeError, OSError) as error:
        raise SourceError(str(path), "the tiled photo is damaged, or its tiles are not HEVC") from error
