"""Real pictures."""

from io import BytesIO
from random import Random

from PIL import Image


def picture(kind, sides=(3, 2)):
    """The same noise each time, which no format can make small."""
    noise = Image.frombytes("RGB", sides, Random(0).randbytes(3 * sides[0] * sides[1]))
    noise.save(buffer := BytesIO(), kind)
    return buffer.getvalue()
