"""With DETKIT_PRECOMPILE=1, build a wheel for this platform that holds every kernel.

In place of 1, `postprocess` or `scoring` takes only that part's.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PART = os.environ.get("DETKIT_PRECOMPILE")
IS_WANTED = PART in ("1", "postprocess", "scoring")


class Precompile(BuildHookInterface):
    def dependencies(self):
        return self.metadata.core.dependencies if IS_WANTED else []

    def initialize(self, version, build_data):
        if not IS_WANTED or version == "editable":
            return
        self.cache = tempfile.TemporaryDirectory()
        settings = {key: each for key, each in os.environ.items() if not key.startswith("NUMBA_")}
        only = [] if PART == "1" else ["--only", PART]
        subprocess.run(
            [sys.executable, "-m", "detkit", "warmup", "--portable", *only],
            cwd=self.root,
            env=settings | {"DETKIT_CACHE_DIR": self.cache.name},
            check=True,
        )
        build_data["force_include"][self.cache.name] = "detkit/_precompiled"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
