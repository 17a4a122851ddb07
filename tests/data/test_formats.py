import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import read_images

from activeimg.data import Preprocessing
from activeimg.data.reading import read_headers
from activeimg.errors import UserError


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype=dtype)


def read(path):
    """Read at the shape and depth that the header announces."""
    header = read_headers([path])[str(path)]
    return read_images([path], Preprocessing(**vars(header)))[0]


def shaped(channels, height, width, dtype="uint8"):
    return Preprocessing(channels=channels, height=height, width=width, dtype=dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(("stored", "kept"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_png_keeps_every_level_and_drops_alpha(tmp_path, dtype, stored, kept):
    pixels = noise(9, 7, stored, dtype=dtype)
    (tmp_path / "x.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_same(read(tmp_path / "x.png"), pixels.transpose(2, 0, 1)[:kept])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palette_and_one_bit_images_read_as_they_look(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    palette = Image.fromarray(noise(9, 7, 3)).quantize(16)
    palette.save(path, transparency=0)
    assert_same(read(path), np.asarray(palette.convert("RGB")).transpose(2, 0, 1))
    bits = noise(9, 7) > 127
    Image.fromarray(bits).save(path)
    assert_same(read(path), bits[None] * np.uint8(255))


def test_jpeg_is_turned_upright(tmp_path):
    pixels = np.zeros((16, 32), np.uint8)
    pixels[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # the left edge is the top
    Image.fromarray(pixels).save(tmp_path / "x.jpg", exif=exif)
    np.testing.assert_allclose(read(tmp_path / "x.jpg")[0], np.rot90(pixels, -1), atol=3)


def test_cmyk_jpeg_becomes_rgb(tmp_path):
    Image.new("RGB", (8, 8), (200, 90, 30)).convert("CMYK").save(tmp_path / "x.jpg")
    np.testing.assert_allclose(read(tmp_path / "x.jpg")[:, 4, 4], (200, 90, 30), atol=3)


def test_content_decides_the_format(tmp_path):
    Image.fromarray(noise(9, 7)).save(tmp_path / "x.jpg", format="PNG")
    assert_same(read(tmp_path / "x.jpg")[0], noise(9, 7))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {"compression": "lzw"}),
        (1, {"byteorder": ">", "bigtiff": True}),
        (1, {"tile": (16, 16), "compression": "zstd"}),
        (3, {"photometric": "rgb", "planarconfig": "contig", "compression": "zlib"}),
        (3, {"photometric": "rgb", "planarconfig": "separate"}),
        (4, {"photometric": "rgb", "planarconfig": "contig"}),  # the fourth is marked as alpha
        (5, {"photometric": "minisblack", "planarconfig": "contig"}),
        (5, {"photometric": "minisblack", "metadata": None}),
        (2, {"imagej": True}),
        (2, {"ome": True}),
    ],
)
def test_tiff_layouts_give_channels_first(tmp_path, dtype, channels, options):
    pixels = noise(channels, 9, 7, dtype=dtype)
    interleaved = options.get("planarconfig") == "contig"
    tifffile.imwrite(
        tmp_path / "x.tif", pixels.transpose(1, 2, 0) if interleaved else pixels, **options
    )
    assert_same(read(tmp_path / "x.tif"), pixels)


def test_appended_tiff_pages_are_channels_and_a_thumbnail_is_not(tmp_path):
    pixels = noise(2, 9, 7)
    with tifffile.TiffWriter(tmp_path / "x.tif") as tiff:
        tiff.write(pixels[0])
        tiff.write(pixels[1])
        tiff.write(noise(3, 2), subfiletype=1)
    assert_same(read(tmp_path / "x.tif"), pixels)


def test_opaque_tiff_alpha_is_dropped_and_min_is_white_is_inverted(tmp_path):
    Image.fromarray(noise(9, 7, 3)).convert("RGBA").save(tmp_path / "x.tif")
    assert_same(read(tmp_path / "x.tif"), noise(9, 7, 3).transpose(2, 0, 1))
    tifffile.imwrite(tmp_path / "x.tif", noise(9, 7), photometric="miniswhite")
    assert_same(read(tmp_path / "x.tif")[0], 255 - noise(9, 7))


def test_tiffs_that_are_not_one_integer_image_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", np.zeros((9, 7), np.float32))
    with pytest.raises(UserError, match=r"x\.tif holds float32"):
        read(tmp_path / "x.tif")
    tifffile.imwrite(tmp_path / "y.tif", noise(9, 7))
    tifffile.imwrite(tmp_path / "y.tif", noise(5, 5), append=True)
    with pytest.raises(UserError, match=r"y\.tif differ in size"):
        read(tmp_path / "y.tif")


@pytest.mark.parametrize("kept", [0, 0.01, 0.4, 0.7, 0.9])
@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.tif", "pages.tif", "lzw.tif"])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    image = Image.fromarray(noise(40, 40))
    if name == "pages.tif":
        image.save(path, save_all=True, append_images=[image, image])
    elif name == "lzw.tif":
        tifffile.imwrite(path, noise(40, 40), compression="lzw")
    else:
        image.save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{name}: it is corrupt or truncated"):
        read_images([path], shaped(3, 8, 8))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_huge_image_is_refused_from_its_header(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    Image.new("L", (8, 8)).save(path)
    content = bytearray(path.read_bytes())
    if suffix == "png":
        struct.pack_into(">II", content, 16, 50_000, 50_000)
    elif suffix == "jpg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 50_000, 50_000)
    else:
        with tifffile.TiffFile(path) as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                struct.pack_into("<H", content, tiff.pages[0].tags[tag].valueoffset, 50_000)
    path.write_bytes(content)
    with pytest.raises(UserError, match="50000×50000 pixels, past the limit"):
        read_images([path], shaped(1, 8, 8))


def test_resizing_averages_fine_detail_and_keeps_twelve_bit_levels(tmp_path):
    stripes = np.tile(np.array([1000, 4094], np.uint16), (99, 50))
    tifffile.imwrite(tmp_path / "x.tif", stripes)
    image = read_images([tmp_path / "x.tif"], shaped(1, 9, 9, "uint16"))
    np.testing.assert_allclose(image, 2547, atol=50)


def test_sixteen_bit_colour_is_converted_for_an_eight_bit_grey_run(tmp_path):
    pixels = np.repeat(noise(9, 7, 1), 3, axis=2).astype(np.uint16)
    tifffile.imwrite(tmp_path / "x.tif", pixels * 257)
    assert_same(read_images([tmp_path / "x.tif"], shaped(1, 9, 7))[0, 0], noise(9, 7))
    tifffile.imwrite(tmp_path / "x.tif", pixels * 16)
    with pytest.warns(UserWarning, match="nearly black"):
        read_images([tmp_path / "x.tif"], shaped(1, 9, 7))


def test_a_channel_mismatch_names_both_shapes(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", noise(5, 9, 7))
    with pytest.raises(UserError, match=r"x\.tif has shape \(5, 9, 7\).*expected \(3, 8, 8\)"):
        read_images([tmp_path / "x.tif"], shaped(3, 8, 8))


def test_colour_is_resized_exactly_as_its_planes_are(tmp_path):
    pixels = noise(31, 45, 3)
    Image.fromarray(pixels).save(tmp_path / "colour.png")
    Image.fromarray(pixels[..., 1]).save(tmp_path / "green.png")
    colour, green = read_images([tmp_path / "colour.png", tmp_path / "green.png"], shaped(3, 8, 9))
    assert_same(colour[1], green[1])
