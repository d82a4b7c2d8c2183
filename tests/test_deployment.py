"""The kernels in the places where users run them. Each test needs processes of its own."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit._compiling import processors
from test_postprocess import exported

pytestmark = pytest.mark.slow
PREAMBLE = "import logging, numpy as np, detkit; logging.basicConfig(level='INFO')\n"
IOU = "print(detkit.box_iou(*np.array([[[0, 0, 4, 4]], [[0, 0, 4, 1]]], '{}'), paired=True)[0])"


def start(code, cache=None, **options):
    environment = os.environ | ({"DETKIT_CACHE_DIR": str(cache)} if cache else {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", PREAMBLE + code], env=environment, **pipes, **options
    )


def finish(process):
    """What it printed, and whether it compiled."""
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out.strip(), "compiling" in err


def test_eight_processes_share_an_empty_cache(tmp_path):
    programs = [IOU.format(dtype) for dtype in ["f4", "f8"] * 4]
    first = [finish(process) for process in [start(program, tmp_path) for program in programs]]
    assert {out for out, _ in first} == {"0.25"}
    assert any(compiled for _, compiled in first)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 2
    assert finish(start("\n".join(programs[:2]), tmp_path)) == ("0.25\n0.25", False)


def test_a_damaged_cache_is_mended(tmp_path):
    finish(start(IOU.format("f4"), tmp_path))
    for damage in (lambda data: data[:40], lambda data: data[:2000] + bytes(500) + data[2500:]):
        for path in tmp_path.rglob("*.kernel"):
            path.write_bytes(damage(path.read_bytes()))
        assert finish(start(IOU.format("f4"), tmp_path)) == ("0.25", True)
    assert finish(start(IOU.format("f4"), tmp_path)) == ("0.25", False)


def test_a_cache_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(IOU.format("f4"), tmp_path / "file/cache")) == ("0.25", True)


def test_a_read_only_install_uses_its_cache_until_any_kernel_changes(tmp_path):
    shutil.copytree(Path(detkit.__file__).parent, tmp_path / "detkit")
    # File modes do not bind root, so every attempt to write is made to fail instead.
    read_only = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError(30, "Read-only file system")
sys.addaudithook(refuse)
"""
    options = {"cache": tmp_path / "cache", "cwd": tmp_path}
    assert finish(start(read_only + IOU.format("f4"), **options)) == ("0.25", True)
    assert finish(start(IOU.format("f4"), **options)) == ("0.25", True)
    assert finish(start(read_only + IOU.format("f4"), **options)) == ("0.25", False)
    with (tmp_path / "detkit/_kernels/nms.py").open("a") as source:
        source.write("# edited\n")
    assert finish(start(IOU.format("f4"), **options)) == ("0.25", True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_forked_workers_can_use_threads_after_their_parent():
    code = """
import multiprocessing
detkit.set_num_threads(2)
def work(_):
    boxes = np.tile(np.float32([0, 0, 1, 1]), (3000, 1))
    return int(detkit.box_iou(boxes, boxes).sum(dtype=float))
work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(set(pool.map(work, range(4))))
"""
    assert finish(start(code))[0] == "{9000000}"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.peers
def test_a_data_loader():
    pytest.importorskip("torch")
    code = """
from torch.utils.data import DataLoader
def work(_):
    return len(detkit.postprocess(np.full((4, 84, 8400), 0.9) * ([[9]] * 4 + [[1]] * 80), "yolov8"))
work(0)
print(list(DataLoader(range(3), num_workers=2, collate_fn=work, multiprocessing_context="fork")))
"""
    assert finish(start(code))[0] == "[4, 4, 4]"


def test_python_threads():
    outputs = [exported(seed, classes=80, cells=8400, batch=3) for seed in range(4)] * 4

    def work(output):
        return detkit.postprocess(output, "yolov8", score_threshold=0.9).xyxy

    with ThreadPoolExecutor(8) as pool:
        for threaded, output in zip(pool.map(work, outputs), outputs, strict=True):
            np.testing.assert_array_equal(threaded, work(output))


def test_nothing_compiles_after_warmup():
    code = """
detkit.warmup()
from detkit._compiling import versions
versions.version_for = None  # any further signature now fails
from detkit.cli import main
rows = np.ones((9, 6), "f2")
detkit.nms(rows[:, :4], rows[:, 4], classes=list("abcabcabc"), max_detections=np.int8(3))
resize = detkit.Resize.stretch(9, 9)
detkit.postprocess(np.zeros((2, 99, 7)), "yolov5", multi_label=1, resize=resize)
main(["demo"])
"""
    assert "generated" in finish(start(code))[0]


def test_a_warm_process_does_not_import_numba():
    code = "detkit.warmup(); import sys; print('numba' in sys.modules)"
    finish(start(code))
    assert finish(start(code)) == ("False", False)


def test_the_command_warms_up_one_part_behind_one_line(tmp_path):
    def run(*arguments):
        process = start(
            f"from detkit.cli import main; logging.root.handlers.clear(); main({list(arguments)})",
            tmp_path / "cache",
        )
        out, err = process.communicate(timeout=300)
        assert process.returncode == 0, err
        return out, err

    truth = detkit.GroundTruth([[0, 0, 9, 9]], image_shapes={0: (20, 20)})
    detkit.write_truth(truth, tmp_path / "truth.json", "coco")
    detkit.write_detections(detkit.Detections([[0, 0, 9, 8]], [0.9]), tmp_path / "found.json")
    assert "kernels are ready" in run("warmup", "--only", "scoring")[0]
    assert run("eval", str(tmp_path / "truth.json"), str(tmp_path / "found.json"))[1] == ""
    assert not list(tmp_path.rglob("nms*"))
    assert run("demo")[1].count("Compiling") == 1


def test_no_kernel_leaks():
    code = """
import gc, tracemalloc
from detkit.benchmark.scenes import nms_scene
def held_after(rounds):
    for _ in range(rounds):
        detkit.warmup()
        detkit.nms(*nms_scene(3000)[:2])
    gc.collect()
    inside = [tracemalloc.Filter(True, "*_kernels/jit.py")]
    return len(tracemalloc.take_snapshot().filter_traces(inside).traces)
detkit.warmup()
tracemalloc.start()
kept = detkit.nms(*nms_scene(3000)[:2])
before = held_after(2)
print(before > 0, held_after(3) - before)
"""
    assert finish(start(code))[0] == "True 0"


@pytest.mark.parametrize(
    "sabotage",
    [
        "import sys; sys.modules['detkit._compiling.entry'] = None",
        "from detkit._compiling import compiler as c; "
        "c.RUNTIME = c.RUNTIME.replace('PyMem_RawMalloc', 'no_such_symbol')",
    ],
    ids=["making", "loading"],
)
def test_plain_numba_takes_over_where_storing_fails(tmp_path, sabotage):
    code = f"{sabotage}\nprint(detkit.box_iou([[0, 0, 4, 4]], [[0, 0, 4, 1]]))"
    out, err = start(code, tmp_path).communicate(timeout=300)
    assert out.strip() == "[[0.25]]"
    assert "WARNING:detkit:pairwise_overlap cannot be stored" in err


def test_an_interrupted_or_failed_compilation_harms_no_later_one(tmp_path):
    code = f"""
from detkit._compiling import compiler
real, runtime = compiler.object_file, compiler.RUNTIME
def interrupted(*_):
    raise KeyboardInterrupt
compiler.object_file = interrupted
try:
    {IOU.format("f4")}
except KeyboardInterrupt:
    compiler.object_file = real
compiler.RUNTIME = runtime.replace("PyMem_RawMalloc", "no_such_symbol")
detkit.box_iou([[0, 0, 4, 4]], [[0, 0, 4, 1]])
compiler.RUNTIME = runtime
{IOU.format("f4")}
"""
    assert finish(start(code, tmp_path)) == ("0.25", True)
    assert [path.name.split("-")[0] for path in tmp_path.rglob("*.kernel")] == [
        "boxes.paired_overlap"
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_fork_in_the_middle_of_a_compilation(tmp_path):
    code = f"""
import detkit._compiling.state as state
import os, threading, time, numpy as np, detkit
def work():
    with state.lock:
        began.set()
        time.sleep(0.5)
        {IOU.format("f4")}
began = threading.Event()
threading.Thread(target=work).start()
began.wait()
if not os.fork():
    os._exit(int(detkit.box_iou(*np.ones((2, 1, 4), "f4") * [0, 0, 1, 1], paired=True)[0] != 1))
assert os.wait()[1] == 0
"""
    environment = os.environ | {"DETKIT_CACHE_DIR": str(tmp_path)}
    # Without the preamble, which imports logging first.
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=120)


@pytest.mark.skipif(not processors.IS_X86, reason="other processors have one level")
def test_code_is_kept_by_level_of_processor(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert finish(start(IOU.format("f4"), tmp_path)) == ("0.25", True)
    monkeypatch.delenv("NUMBA_CPU_NAME")
    assert finish(start(IOU.format("f4"), tmp_path)) == ("0.25", True)
    levels = {path.parent.name for path in tmp_path.rglob("*.kernel")}
    assert levels == {"x86-64", processors.usable_levels()[0]}


def test_code_from_before_an_upgrade_is_not_cached(tmp_path):
    shutil.copytree(Path(detkit.__file__).parent, tmp_path / "detkit")
    upgrade = "detkit.box_iou; open('detkit/_kernels/boxes.py', 'a').write('# edited')\n"
    options = {"cache": tmp_path / "cache", "cwd": tmp_path}
    assert finish(start(upgrade + IOU.format("f4"), **options)) == ("0.25", True)
    assert finish(start(IOU.format("f4"), **options)) == ("0.25", True)


def test_a_thread_that_outlives_the_main_one():
    code = """
import threading
def work():
    threading.main_thread().join()
    boxes = np.tile(np.float32([0, 0, 1, 1]), (3000, 1))
    print(detkit.box_iou(boxes, boxes).min())
detkit.set_num_threads(2)
detkit.nms([], [])
threading.Thread(target=work).start()
"""
    assert finish(start(code))[0] == "1.0"
