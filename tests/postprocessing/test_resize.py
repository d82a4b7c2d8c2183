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


@pytest.mark.peers
def test_sampling_agrees_with_opencv():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(256, size=(302, 500, 3), dtype=np.uint8)
    for shape in [(64, 200), (640, 640)]:
        ours = Resize.stretch(image.shape, shape).apply(image)
        assert np.abs(ours.astype(int) - cv2.resize(image, shape[::-1])).max() <= 1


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
