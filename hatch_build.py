"""With DETKIT_PRECOMPILE=1, build a wheel for this platform that holds every kernel."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

IS_WANTED = os.environ.get("DETKIT_PRECOMPILE") == "1"


class Precompile(BuildHookInterface):
    def dependencies(self):
        return self.metadata.core.dependencies if IS_WANTED else []

    def initialize(self, version, build_data):
        if not IS_WANTED or version == "editable":
            return
        self.cache = tempfile.TemporaryDirectory()
        settings = {key: each for key, each in os.environ.items() if not key.startswith("NUMBA_")}
        subprocess.run(
            [sys.executable, "-m", "detkit", "warmup", "--portable"],
            cwd=self.root,
            env=settings | {"DETKIT_CACHE_DIR": self.cache.name},
            check=True,
        )
        build_data["force_include"][self.cache.name] = "detkit/_precompiled"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
