import numpy as np
import pytest

from detkit.models.runtimes import Onnx

pytestmark = pytest.mark.peers


def save_int8_sums(path, layers):
    """Convolutions of the largest int8 weights, which share one zero point."""
    onnx = pytest.importorskip("onnx")
    node, tensor = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    values = {"one": np.float32(1), "step": np.float32(8192), "i0": np.int8(0), "u0": np.uint8(0)}
    nodes = [
        node("QuantizeLinear", ["images", "one", "u0"], ["bytes"]),
        node("DequantizeLinear", ["bytes", "one", "u0"], ["pixels"]),
    ]
    for name in layers:
        values[name] = np.full((1, 3, 3, 3), 127, np.int8)
        nodes += [
            node("DequantizeLinear", [name, "one", "i0"], [f"{name} weights"]),
            node("Conv", ["pixels", f"{name} weights"], [f"{name} sums"]),
            node("QuantizeLinear", [f"{name} sums", "step", "u0"], [f"{name} steps"]),
            node("DequantizeLinear", [f"{name} steps", "step", "u0"], [f"{name} out"]),
        ]
    graph = onnx.helper.make_graph(
        nodes,
        "sums",
        [tensor("images", onnx.TensorProto.FLOAT, [1, 3, 8, 8])],
        [tensor(f"{name} out", onnx.TensorProto.FLOAT, None) for name in layers],
        [onnx.numpy_helper.from_array(np.asarray(value), key) for key, value in values.items()],
    )
    opset = onnx.helper.make_opsetid("", 13)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[opset], ir_version=8), path)


@pytest.mark.parametrize("layers", ["a", "ab"])
def test_int8_sums_do_not_overflow_on_any_processor(layers, tmp_path, capfd):
    pytest.importorskip("onnxruntime")
    save_int8_sums(tmp_path / "sums.onnx", layers)
    outputs = Onnx(tmp_path / "sums.onnx", None)(np.full((1, 3, 8, 8), 255, np.float32))
    assert np.unique(outputs["a out"]) / 8192 == round(27 * 127 * 255 / 8192)
    assert capfd.readouterr() == ("", "")
