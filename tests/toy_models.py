"""A real ONNX detector small enough to reason about, and photos for it.

A box is a 16 x 16 cell of the 64 x 64 input, and the classes are redness and blueness.
"""

import json

import numpy as np
import pytest
from PIL import Image

METADATA = {"stride": "16", "names": "{0: 'red', 1: 'blue'}", "task": "detect", "imgsz": "[64, 64]"}


def save_model(path, metadata=METADATA, gain=1.0, batch=1):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 13]>
        cells (float[{batch}, 3, 64, 64] images) => (float[{batch}, 6, 16] output0) {{
            colors = AveragePool <kernel_shape = [16, 16], strides = [16, 16]> (images)
            contrasts = Conv (colors, weights)
            scores = Clip (contrasts, zero, one)
            flat = Reshape (scores, shape)
            output0 = Concat <axis = 1> (boxes, flat) }}"""
    )
    y, x = np.indices((4, 4)).reshape(2, 16) * 16 + 8
    constants = {
        "weights": np.float32([[gain, -gain, 0], [0, -gain, gain]])[..., None, None],
        "shape": np.array([batch, 2, 16]),
        "boxes": np.float32([[x, y, [16] * 16, [16] * 16]] * batch),
        "zero": np.float32(0),
        "one": np.float32(1),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def save_photos(folder, count=12):
    """128 x 64 photos in `photos`, each with a red and a blue square, and their `truth.json`."""
    rng, images, objects = np.random.default_rng(0), [], []
    (folder / "photos").mkdir()
    for key in range(count):
        photo = np.zeros((64, 128, 3), np.uint8)
        for category, channel, cell in zip((7, 3), (0, 2), rng.permutation(8), strict=False):
            top, left = 32 * int(cell // 4), 32 * int(cell % 4)
            photo[top : top + 32, left : left + 32, channel] = rng.integers(120, 256)
            box = [left, top, 32, 32]
            objects.append(
                {"id": len(objects) + 1, "image_id": key, "category_id": category, "bbox": box}
            )
        Image.fromarray(photo).save(folder / f"photos/{key}.png")
        images.append({"id": key, "file_name": f"{key}.png", "width": 128, "height": 64})
    categories = [{"id": 7, "name": "red"}, {"id": 3, "name": "blue"}]
    truth = {"images": images, "annotations": objects, "categories": categories}
    (folder / "truth.json").write_text(json.dumps(truth))
    return truth
