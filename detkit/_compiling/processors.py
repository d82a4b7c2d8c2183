"""Code is made for a level of processor, not a model, so that it runs on other hosts."""

import os
import platform
from functools import cache

from llvmlite import binding

X86_LEVELS = {  # what each adds, by the x86-64 psABI
    "x86-64": "",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512bw avx512cd avx512dq avx512f avx512vl",
}
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
LEVELS_IN_USE = list(X86_LEVELS) if IS_X86 else ["generic"]


@cache
def usable_levels() -> list[str]:
    """The first is the one to compile for. Numba's own setting can ask for a lower one."""
    if not IS_X86:
        return LEVELS_IN_USE
    features, levels = binding.get_host_cpu_features(), list[str]()
    highest = os.environ.get("NUMBA_CPU_NAME", "").replace("generic", "x86-64")
    if not highest and os.environ.get("NUMBA_ENABLE_AVX") == "0":
        highest = "x86-64-v2"
    for level, added in X86_LEVELS.items():
        if highest in levels or not all(map(features.get, added.split())):
            break
        levels.insert(0, level)
    # From v3 to v4 there is too little to gain to be worth a compilation.
    return levels[: 2 if levels[0] == "x86-64-v4" else 1]
