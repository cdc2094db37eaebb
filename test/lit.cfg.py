"""lit's configuration. The tools come from $KERNELFUSE_BUILD_DIR, and FileCheck from lit's folder."""

import os
import re
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent.parent
build = Path(os.environ.get("KERNELFUSE_BUILD_DIR", root / "build")).resolve()
cuda = re.search(r"KERNELFUSE_CUDA_ROOT:\w+=(.*)", (build / "CMakeCache.txt").read_text())[1]

config.name = "Kernelfuse"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".ll", ".ptx", ".test"]
config.excludes = ["Compatibility", "Inputs"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(build / "test" / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), str(Path(sys.argv[0]).resolve().parent), f"{cuda}/bin", os.environ["PATH"]]
)
config.environment["KERNELFUSE_VERIFY_EACH"] = "1"
config.substitutions += [("%examples", str(root / "examples")), ("%python", sys.executable)]
