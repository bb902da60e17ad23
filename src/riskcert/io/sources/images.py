"""Read one image, a folder of images, or one subfolder of images for each class."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from riskcert.errors import ImageSizeError, RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.files import damaged
from riskcert.io.sources.image_folders import Listing, read_folder
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.record import Reading
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.wording import counted, listed

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_GREY = ("1", "L", "LA", "I;16", "I;16B", "I;16L", "I", "F")
_TURNED = (5, 6, 7, 8)  # EXIF orientations that swap width and height

Size = tuple[int, int]


@dataclass(frozen=True)
class _Form:
    """What the images must become. None leaves it to them."""

    size: Size | None  # the width and height that the user asks for
    shape: Sequence[int] | None  # of a trained model's images
    bits: int | None  # that a 16-bit image uses
    rules: ReadingRules


def read_images(path: Path, options: ReadOptions, reading: Reading | None) -> RawArrays:
    """`reading` gives the shape and depth of a trained model's images."""
    form = _Form(options.image_size, None, None, options.rules)
    if reading is not None:
        form = replace(form, shape=reading.get("shape"), bits=reading.get("bits") or 16)
    form = form if options.rules.finds_image_depth else replace(form, bits=16)

    def load(listing: Listing, training: RawArrays | None) -> RawArrays:
        return _load(listing, _Form(None, training.X.shape[1:], training.bits or 16, form.rules) if training else form)

    return read_folder(path, form.rules, load)


@dataclass(frozen=True)
class Survey:
    """What a first look at every image shows. It finds a file that is no image before the others are decoded."""

    sizes: list[Size]
    colour: bool
    bits: int  # that the 16-bit images use
    notes: list[str]
    dim: bool  # the notes say that the 16-bit images use few of their bits

    @classmethod
    def of(cls, listing: Listing, bits: int | None, rules: ReadingRules) -> Self:
        sizes, paged, colour, brightest = [], [], False, -1
        for file, name in listing.images.items():
            with _opened(file, name, rules) as image:
                sizes.append(_upright_size(image))
                colour = colour or image.mode not in _GREY
                paged += [name] if image.format != "MPO" and getattr(image, "is_animated", False) else []
                if image.mode.startswith("I"):
                    brightest = max(brightest, int(np.asarray(image).max()))
        bits = bits or next((bits for bits in (8, 10, 12, 14) if 0 <= brightest < 1 << bits), 16)
        notes, dim = [], brightest >= 0 and (bits < 16 or brightest < 1 << 14)
        if paged:
            notes.append(
                f"Read only the first page or frame of {listed(paged)}. Save the others as images of their own."
            )
        if dim:
            notes.append(f"The 16-bit images reach {brightest:,}, and {(1 << bits) - 1:,} or more was read as white.")
        return cls(sizes, colour, bits, notes, dim)


def decoded(listing: Listing, size: Size | None, colour: bool, bits: int, rules: ReadingRules) -> Iterator[np.ndarray]:
    """Each image upright, as bytes; at its own size unless one is given."""
    for file, name in listing.images.items():
        with _opened(file, name, rules) as image:
            pixels = _pixels(image, size or _upright_size(image), colour, bits)
        yield pixels


@contextmanager
def _opened(file: Path, name: str, rules: ReadingRules) -> Iterator[Image.Image]:
    too_large = RiskcertError(f"It has more pixels than the limit of {limits.MAX_IMAGE_PIXELS:,}. Scale it down.")
    try:
        with damaged("an image"), warnings.catch_warnings(), file.open("rb") as stream:
            warnings.simplefilter("ignore")  # about sizes that are refused below, and about odd metadata
            try:
                # Given a path, Pillow scrambles an uncompressed TIFF that is on its side.
                image = Image.open(stream if rules.turns_tiffs else file, formats=_FORMATS)
            except Image.UnidentifiedImageError:
                raise RiskcertError("It cannot be read as an image. Save or download it again.") from None
            except Image.DecompressionBombError:
                raise too_large from None
            with image:
                if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                    raise too_large
                yield image
    except RiskcertError as error:
        raise RiskcertError(f"{name}: {error}") from None


def _load(listing: Listing, form: _Form) -> RawArrays:
    if not listing.images:
        others = listing.others
        raise RiskcertError(
            "A folder must hold IDX files, Parquet parts or one subfolder of images for each class. "
            + (f"To read one of its files ({listed(others)}), name that file." if others else "This one is empty.")
        )
    y, names, survey = listing.labels(), (*listing.images.values(),), Survey.of(listing, form.bits, form.rules)
    size, shape, sizes, colour, bits = form.size, form.shape, survey.sizes, survey.colour, survey.bits
    if shape is not None and len(shape) >= 2 and tuple(shape[2:]) in ((), (3,)):
        size, colour = (shape[1], shape[0]), len(shape) == 3
    elif size is None:
        size = sizes[0]
        if odd := next((at for at, other in enumerate(sizes) if other != size), None):
            raise ImageSizeError(
                f"Images differ in size: {names[0]!r} is {size[0]} x {size[1]} and {names[odd]!r} is "
                f"{sizes[odd][0]} x {sizes[odd][1]}. Scale them all with --image-size WIDTH HEIGHT."
            )
    if min(size) < 1:
        raise RiskcertError("--image-size needs a width and a height of at least 1.")
    if (total := len(names) * size[0] * size[1] * (3 if colour else 1)) > limits.MAX_BYTES:
        raise ImageSizeError(
            f"The images take {total:,} bytes in memory, and the limit is {limits.MAX_BYTES:,}. "
            "Scale them down with --image-size WIDTH HEIGHT."
        )
    X = np.empty((len(names), size[1], size[0], *([3] if colour else [])), np.uint8)
    for at, pixels in enumerate(decoded(listing, size, colour, bits, form.rules)):
        X[at] = pixels
    scaled = sum(other != size for other in sizes)
    notes = [f"Scaled {counted(scaled, 'image')} to {size[0]} x {size[1]} pixels."] if scaled else []
    notes += survey.notes
    if not survey.dim and X.max() < 16:
        notes.append("Every image is nearly black. If they use few of their bits, scale them to the full range.")
    notes += listing.notes()
    return RawArrays(X, y, {"format": "images"}, notes=notes, files=names, bits=bits if bits < 16 else None)


def _upright_size(image: Image.Image) -> Size:
    # Some versions of Pillow turn a TIFF's size themselves. Asking a PNG for its orientation would decode it.
    tags = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
    width, height = (tags[0x0100], tags[0x0101]) if image.format == "TIFF" else image.size
    return (height, width) if tags.get(0x0112) in _TURNED else (width, height)


def _pixels(image: Image.Image, size: Size, colour: bool, bits: int) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise RiskcertError("Its pixels are not 8 or 16 bits deep. Save the images in an npz.")
        image = Image.fromarray(np.minimum(values >> (bits - 8), 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if colour else "L")
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BILINEAR))
