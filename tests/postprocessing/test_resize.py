import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detkit import InputError, Resize

shapes = st.tuples(st.integers(1, 200), st.integers(1, 200))
RULES = [Resize.letterbox, Resize.stretch, lambda *both: Resize.letterbox(*both, centered=False)]


@given(shapes, shapes, st.sampled_from(RULES))
def test_the_inverse_takes_the_pasted_image_to_the_whole_image(image_shape, input_shape, rule):
    resize = rule(image_shape, input_shape)
    canvas = resize.apply(np.full((*image_shape, 3), 255, np.uint8))
    assert canvas.shape == (*input_shape, 3)
    ys, xs = np.nonzero(canvas[..., 0] == 255)
    pasted = [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
    whole = [[0, 0, *image_shape[::-1]]]
    np.testing.assert_allclose(resize.to_image(pasted, clip=False), whole, atol=1e-9)
    np.testing.assert_allclose(resize.to_input(whole), pasted, atol=1e-9)


@given(shapes, shapes)
def test_sampling_is_bilinear(image_shape, input_shape):
    image = np.random.default_rng(0).random(image_shape)
    expected = image
    for axis, (old, new) in enumerate(zip(image_shape, input_shape, strict=True)):
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        expected = np.apply_along_axis(
            lambda line, at: np.interp(at, np.arange(len(line)), line), axis, expected, centres
        )
    np.testing.assert_allclose(
        Resize.stretch(image_shape, input_shape).apply(image), expected, atol=1e-5
    )


def photo(shape, channels=3):
    return np.random.default_rng(0).integers(256, size=(*shape, channels), dtype=np.uint8)


@pytest.mark.peers
@given(shapes, shapes, st.sampled_from(RULES), st.integers(1, 6), st.booleans())
def test_bytes_are_those_of_opencv(image_shape, input_shape, rule, channels, halved):
    cv2 = pytest.importorskip("cv2")
    image_shape = (2 * input_shape[0], 2 * input_shape[1]) if halved else image_shape
    image, resize = photo(image_shape, channels), rule(image_shape, input_shape)
    left, top, right, bottom = resize.to_input([0, 0, *image_shape[::-1]])[0].round().astype(int)
    expected = np.full((*input_shape, channels), 114, np.uint8)
    for channel in range(channels):
        resized = cv2.resize(image[..., channel], (right - left, bottom - top))
        expected[top:bottom, left:right, channel] = resized
    np.testing.assert_array_equal(resize.apply(image), expected)


@pytest.mark.peers
def test_a_frame_is_that_of_opencv_in_color_and_in_gray():
    cv2 = pytest.importorskip("cv2")
    image, resize = photo((1080, 1920)), Resize.stretch((1080, 1920), (608, 800))
    plain = {"scale": 1, "dtype": np.uint8, "layout": "nhwc"}
    np.testing.assert_array_equal(
        resize.to_tensor(image, **plain)[0], cv2.resize(image, (800, 608))
    )
    np.testing.assert_array_equal(
        resize.to_tensor(image, channel_order="gray", **plain)[0, ..., 0],
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (800, 608)),
    )


@pytest.mark.peers
def test_a_fractional_pad_follows_a_warp():
    cv2 = pytest.importorskip("cv2")
    image, gain = cv2.blur(photo((301, 500)), (5, 5)), 416 / 500
    top = (416 - gain * 301) / 2
    warped = cv2.warpAffine(image, np.array([[gain, 0, 0], [0, gain, top]]), (416, 416))
    resize = Resize(image.shape, 416, gain, np.array([top, 0]) + 0.5 - 0.5 * gain)
    apart = np.abs(resize.apply(image, fill=0).astype(int) - warped).max(axis=(1, 2))
    assert np.count_nonzero(apart > 2) <= 2  # the warp blends the outermost rows with the padding


@given(shapes, shapes, st.floats(0.1, 5), st.floats(-250, 250), st.floats(-50, 50))
def test_bytes_are_the_floats_rounded(image_shape, input_shape, scale, top, left):
    image, resize = photo(image_shape), Resize(image_shape, input_shape, scale, (top, left))
    np.testing.assert_allclose(resize.apply(image), resize.apply(image.astype(float)), atol=1)


VIEWS = [
    lambda image: image[..., ::-1],
    lambda image: image[::-1, ::-1],
    lambda image: image[3:-2, 5:-1],
    lambda image: image[::2, ::3],
    lambda image: image[..., 1],
    lambda image: image[:, ::-1, 2:],
    lambda image: np.rot90(image),
    lambda image: np.asfortranarray(image),
    lambda image: np.dstack([image, image[..., 0]])[..., 2::-1],
    lambda image: np.broadcast_to(image[:1, :1], image.shape),
]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("order", ["rgb", "bgr", "gray"])
def test_a_view_gives_what_its_copy_gives(view, order):
    image = view(photo((31, 45)))
    image.flags.writeable = False
    for side in (17, 64):
        resize = Resize.letterbox(image.shape, side)
        np.testing.assert_array_equal(
            resize.to_tensor(image, channel_order=order),
            resize.to_tensor(image.copy(), channel_order=order),
        )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int16"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("centered", [True, False])
def test_the_tensor_is_the_formula_on_the_padded_pixels(dtype, layout, centered):
    image, resize = photo((50, 31)), Resize.letterbox((50, 31), (40, 48), centered=centered)
    recipe = {"fill": (1, 2, 3), "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.25)}
    expected = resize.apply(image[..., ::-1], recipe["fill"]) * (1 / 255)
    expected = (expected - recipe["mean"]) / recipe["std"]
    if "int" in dtype:
        zero = 135 if dtype == "uint8" else 7  # 8 bits then clip both ends
        recipe["quantization"] = 0.013, zero
        expected = (np.rint(expected / 0.013) + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    expected = expected.transpose(2, 0, 1) if layout == "nchw" else expected
    tensor = resize.to_tensor(image, channel_order="bgr", layout=layout, dtype=dtype, **recipe)
    np.testing.assert_array_equal(tensor, expected[None].astype(dtype), strict=True)


def test_the_default_is_a_division_by_255_on_any_number_of_threads():
    image, resize = photo((300, 500), 1)[..., 0], Resize.letterbox((300, 500), 640)
    expected = np.tile(resize.apply(image).astype(np.float32) / 255, (1, 3, 1, 1))
    for threads in (True, False):
        tensor = resize.to_tensor(image, threads=threads)
        np.testing.assert_array_equal(tensor, expected, strict=True)


def test_a_buffer_is_filled_in_place():
    image, resize = photo((20, 30)), Resize.letterbox((20, 30), 16)
    expected = resize.to_tensor(image, dtype=np.float16)
    for order in "CF":
        batch = np.zeros((3, 3, 16, 16), np.float16, order)
        assert np.shares_memory(resize.to_tensor(image, batch[0]), batch)
        resize.to_tensor(image, batch[2:])
        np.testing.assert_array_equal(batch, np.vstack([expected, 0 * expected, expected]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": np.uint8}, "scale=1"),
        ({"dtype": np.int8, "scale": 1}, "quantization="),
        ({"dtype": np.int8, "scale": 1, "quantization": (1 / 255, -128)}, "holds 0 to 1, but"),
        ({"quantization": (0.1, 0)}, "integer dtype"),
        ({"quantization": (0, 0), "dtype": np.int8}, "above 0"),
        ({"dtype": "text"}, "dtype must"),
        ({"mean": (1, 2)}, "each channel"),
        ({"std": 0}, "not be 0"),
        ({"fill": 300}, "0 to 255"),
        ({"layout": "chw"}, "nchw"),
        ({"out": np.empty((1, 4, 4, 3))}, "must have shape"),
        ({"out": np.empty((3, 4, 4)), "dtype": np.float32}, "out is float64"),
        ({"out": np.broadcast_to(0.0, (3, 4, 4))}, "writable"),
        ({"image": np.zeros((5, 7, 3))}, "uint8"),
        ({"image": photo((7, 5))}, "height, width"),
    ],
)
def test_a_tensor_that_would_be_wrong_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Resize.stretch((5, 7), 4).to_tensor(**{"image": photo((5, 7))} | options)


def test_letterbox_variants():
    assert Resize.letterbox((302, 500), 640).pad == (126, 0)
    assert Resize.letterbox((302, 500), 640, centered=False).scale == (386 / 302, 1.28)
    assert Resize.letterbox((302, 500), 640, upscale=False).pad == (169, 70)
    snug = Resize.letterbox((425, 640), 320, stride=32)
    assert (snug.input_shape, snug.pad) == ((224, 320), (6, 0))


def test_bad_input_is_named():
    with pytest.raises(InputError, match="image_shape"):
        Resize.letterbox((0, 5), 640)
    with pytest.raises(InputError, match="scale"):
        Resize((5, 5), 640, scale=0)
    with pytest.raises(InputError, match="channels last"):
        Resize.stretch((5, 7), 9).apply(np.zeros((3, 5, 7)))


@pytest.mark.parametrize("ratio", [1, 3])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_odd_whole_ratios_pick_pixels_and_wide_pads_keep_their_color(ratio, channels):
    image, fill = photo((150 * ratio, 20 * ratio), channels)[:, ::-1], [9, 8, 7, 6][:channels]
    image = image.reshape(*image.shape[:2], channels)
    expected = np.full((150, 150, channels), fill, np.uint8)
    expected[:, 65:85] = image[ratio // 2 :: ratio, ratio // 2 :: ratio]
    found = Resize.letterbox(image.shape[:2], 150).apply(image, fill)
    np.testing.assert_array_equal(found, expected)
