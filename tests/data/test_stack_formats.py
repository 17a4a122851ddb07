import tempfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from data.stack_files import (
    ARCHIVES,
    ARRAYS,
    TIFFS,
    WRITERS,
    assert_same,
    noise,
    open_stacks,
    read,
    save_frames,
    save_mat73,
    save_ome,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from activeimg.data import detect_source, is_labelled_stacks
from activeimg.data.stacks import arrays
from activeimg.errors import UserError


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_stack(tmp_path, name):
    stack = noise(11, 8, 8) * 200
    path = write(tmp_path, name, stack)
    assert (detect_source(path), is_labelled_stacks(path)) == ("led-stacks", False)
    assert open_stacks(path).names == (str(path),)
    assert_same(read(path), [stack])


@given(
    name=st.sampled_from(list(ARRAYS)),
    shape=st.tuples(*[st.integers(2, 6)] * 4),
    order=st.permutations(range(4)).filter(lambda order: order.index(2) < order.index(3)),
    dtype=st.sampled_from(["uint8", "int32", "float32", "float64"]),
    block_bytes=st.sampled_from([1, 500, 2**20]),
)
@settings(max_examples=50)
def test_every_axis_order_and_block_size_gives_the_same_stacks(
    name, shape, order, dtype, block_bytes
):
    stacks = noise(*shape, dtype=dtype)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "BLOCK_BYTES", block_bytes)
        path = write(Path(folder), name, stacks.transpose(order))
        assert_same(read(path, specimen_axis=order.index(0), led_axis=order.index(1) - 4), stacks)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((8, 8, 5), {}, (1, 5, 8, 8)),
        ((5, 8, 8, 1), {}, (1, 5, 8, 8)),
        ((8, 8, 8), {"led_axis": 2}, (1, 8, 8, 8)),
        ((6, 7, 5), {"leds": 5}, (1, 5, 6, 7)),
        ((6, 5, 7), {"leds": 5}, (1, 5, 6, 7)),
        ((6, 7, 5), {"leds": 4, "blank_frames": [0], "dark_offset": 0}, (1, 4, 6, 7)),
        ((4, 8, 8, 5), {"leds": 5}, (4, 5, 8, 8)),
        ((4, 5, 6, 7), {"leds": 5}, (4, 5, 6, 7)),
        ((5, 8, 8, 3), {"colour_axis": 3}, (1, 15, 8, 8)),
        ((2, 5, 8, 8, 3), {"leds": 5}, (2, 15, 8, 8)),
        ((6, 16, 5), {"specimen_axis": 0, "led_axis": 2}, (6, 5, 4, 4)),
    ],
)
def test_axes_that_can_be_told(tmp_path, shape, options, expected):
    assert read(write(tmp_path, "c.npy", noise(*shape)), **options).shape == expected


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 8, 8), {}, "data.stacks.led_axis"),
        ((8, 8, 8), {"leds": 8}, "data.stacks.led_axis"),
        ((5, 6, 7), {}, r"data.stacks.led_axis to 0 \(5 frames\) or 2 \(7 frames\)"),
        ((5, 6, 7), {"leds": 9}, "none has the 9 frames"),
        ((4, 5, 8, 8), {}, "data.stacks.led_axis"),
        ((5, 8, 8, 3), {"leds": 5}, "specimen_axis or data.stacks.colour_axis"),
        ((8, 8, 5), {"leds": 8}, "has 5 frames, but the geometry has 8 LEDs"),
        ((8, 8, 5), {"led_axis": 3}, "does not fit data.stacks.led_axis"),
        ((8, 8), {}, "two or more LEDs"),
    ],
)
def test_axes_are_not_guessed(tmp_path, shape, options, message):
    with pytest.raises(UserError, match=rf"c\.npy.*{message}"):
        read(write(tmp_path, "c.npy", noise(*shape)), **options)


def test_a_runs_axes_do_not_bind_files_of_another_layout(tmp_path):
    stacks = noise(4, 5, 6, 7)
    options = {"specimen_axis": 0, "led_axis": 3, "variable": "cube"}
    trained = open_stacks(write(tmp_path, "v5.mat", stacks.transpose(0, 2, 3, 1)), **options)
    np.savez(tmp_path / "new.npz", other=stacks[1])
    assert_same(read(tmp_path / "new.npz", trained.preprocessing, **options), stacks[1:2])


@pytest.mark.parametrize("name", ARCHIVES)
def test_the_variable_is_not_guessed(tmp_path, name):
    ARCHIVES[name](tmp_path / name, raw=noise(5, 8, 8), clean=noise(6, 8, 8), y=np.arange(6))
    with pytest.raises(UserError, match=r"raw \(5×8×8\).*data.stacks.variable"):
        read(tmp_path / name)
    with pytest.raises(UserError, match="no variable 'row'"):
        read(tmp_path / name, variable="row")
    assert_same(read(tmp_path / name, variable="clean"), [noise(6, 8, 8)])


def test_colour_frames_are_led_major(tmp_path):
    stack = noise(5, 6, 7, 3, dtype="uint8")
    planar = stack.transpose(0, 3, 1, 2)
    save_ome(tmp_path / "ome.tif", stack)
    tifffile.imwrite(tmp_path / "hyper.tif", planar, imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite(tmp_path / "alpha.tif", np.insert(stack, 3, 255, axis=3), photometric="rgb")
    save_frames(tmp_path / "pngs", stack)
    save_frames(tmp_path / "tiffs", stack, "tif")
    assert_same(read(tmp_path), [planar.reshape(15, 6, 7)] * 5)
    assert open_stacks(tmp_path).preprocessing.leds == 5


def test_a_hyperstack_of_two_axes_needs_its_led_axis(tmp_path):
    stacks = noise(2, 5, 6, 7)
    tifffile.imwrite(tmp_path / "x.tif", stacks, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(UserError, match=r"TZYX.*data.stacks.led_axis"):
        read(tmp_path / "x.tif")
    assert_same(read(tmp_path / "x.tif", leds=5), stacks)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiffs_axes_of_length_one_are_passed_over(tmp_path, compression):
    tifffile.imwrite(tmp_path / "x.tif", noise(1, 5, 6, 7, 1), compression=compression)
    assert_same(read(tmp_path / "x.tif"), noise(1, 5, 6, 7))


@pytest.mark.parametrize("first", range(4))
def test_frames_of_one_folder_may_be_saved_differently(tmp_path, first):
    ways = [{}, {"byteorder": ">"}, {"compression": "zlib"}, {"description": "12:01"}]
    stack = noise(8, 6, 7)
    for number, frame in enumerate(stack):
        tifffile.imwrite(tmp_path / f"{number}.tif", frame, **ways[(first + number) % 4])
    assert_same(read(tmp_path), [stack])


def test_frames_are_ordered_by_the_number_that_counts(tmp_path):
    stack = noise(12, 6, 7)
    for number, frame in enumerate(stack):
        tifffile.imwrite(tmp_path / f"{900 - 7 * number}ms_led{number}.tif", frame)
    assert_same(read(tmp_path), [stack])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "cam2_led3.png").unlink(), "pngs lacks frame 3"),
        (lambda folder: Image.new("L", (7, 6)).save(folder / "cam2_led03.png"), "same number"),
        (lambda folder: Image.new("L", (7, 6)).save(folder / "dark.png"), r"dark\.png is not"),
        (lambda folder: Image.new("L", (7, 6)).save(folder / "cam3_led1.png"), "Several numbers"),
        (
            lambda folder: Image.new("L", (9, 6)).save(folder / "cam2_led4.png"),
            r"mixed size.*led4\.png is 6×9",
        ),
        (lambda folder: (folder / "cam2_led4.png").write_bytes(b""), r"led4\.png.*truncated"),
    ],
)
def test_a_fault_in_a_folder_of_frames_is_named(tmp_path, spoil, message):
    folder = write(tmp_path, "pngs", noise(5, 6, 7, dtype="uint8"))
    spoil(folder)
    with pytest.raises(UserError, match=message):
        read(folder)


def test_a_truncated_tiff_frame_is_named(tmp_path):
    frame = write(tmp_path, "tiffs", noise(5, 20, 20)) / "cam2_led2.tif"
    frame.write_bytes(frame.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"led2\.tif: it is corrupt or truncated"):
        read(frame.parent)


@pytest.mark.parametrize("name", ["pages.tif", "appended.tif"])
def test_pages_of_mixed_size_are_refused(tmp_path, name):
    with pytest.raises(UserError, match=f"{name} has frames of mixed size.*6×7.*6×8"):
        read(write(tmp_path, name, [noise(6, 7), noise(6, 8), noise(6, 7)]))


@pytest.mark.parametrize("name", ARRAYS | TIFFS)
def test_a_truncated_file_is_named(tmp_path, name):
    path = write(tmp_path, name, noise(9, 20, 20))
    content = path.read_bytes()
    for kept in (0, 0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97):
        path.write_bytes(content[: int(kept * len(content))])
        with pytest.raises(UserError, match=f"{name}: it is corrupt or truncated"):
            read(path)


@pytest.mark.parametrize(
    ("name", "claim", "inflated"),
    [("x.ome.tif", b'SizeT="5"', b'SizeT="7"'), ("imagej.tif", b"s=5", b"s=7")],
)
def test_a_tiff_with_fewer_pages_than_it_announces_is_refused(tmp_path, name, claim, inflated):
    path = write(tmp_path, name, noise(5, 20, 20))
    path.write_bytes(path.read_bytes().replace(claim, inflated))
    with pytest.raises(UserError, match=f"{name}: it is corrupt or truncated"):
        read(path)


@pytest.mark.parametrize("name", ["c.npy", "v5.mat", "v73.mat", "shaped.tif"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "NaN.*frame 2"),
        (np.inf, "NaN or infinite.*frame 2"),
        (-0.5, "negative.*frame 2"),
        (1j, "complex"),
    ],
)
def test_impossible_values_are_refused(tmp_path, name, value, message):
    stack = noise(5, 8, 8, dtype=type(value))
    stack[2, 3, 4] = value
    with pytest.raises(UserError, match=f"{name} holds {message}"):
        read(write(tmp_path, name, stack), values="amplitude")


def test_matlabs_complex_numbers_are_recognised(tmp_path):
    save_mat73(tmp_path / "x.mat", field=np.ones((8, 8, 5), [("real", "f8"), ("imag", "f8")]))
    with pytest.raises(UserError, match="holds complex"):
        read(tmp_path / "x.mat")


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", noise(5, 8, 8).astype(object))
    with pytest.raises(UserError, match=r"x\.npy holds values of type object"):
        read(tmp_path / "x.npy")
    np.savez(tmp_path / "x.npz", stacks=noise(2, 5, 8, 8), labels=np.array(["a", None]))
    with pytest.raises(UserError, match=r"x\.npz holds pickled"):
        read(tmp_path / "x.npz")


@pytest.mark.parametrize("shape", [(25, 50_000, 50_000), (20_000, 8, 8), (10**8, 28, 28, 96)])
def test_a_huge_array_is_refused_from_its_header(tmp_path, shape):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(UserError, match=r"x\.npy has .* past the limit"):
        open_stacks(tmp_path / "x.npy")


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_one_image_is_no_stack(tmp_path, name):
    Image.new("RGB", (8, 8)).save(tmp_path / name)
    assert detect_source(tmp_path / name) == "images"
    with pytest.raises(UserError, match=f"{name} holds a single frame"):
        read(tmp_path / name)
