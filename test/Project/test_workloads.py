"""What the workloads' speed rests on, as far as their code shows it."""

import math
import re
import subprocess
from pathlib import Path

import pytest
import triton

from harness import tool
from workloads import WORKLOADS

SOURCES = {workload.name: workload.get_source for workload in WORKLOADS}


def get_first_kernel(name):
    """The name and the PTX of the kernel that aligned, packed operands take."""
    ptx = tool("kernel-compile", "-", "--emit=ptx", input=SOURCES[name]()).stdout
    return re.search(r"\.entry (\w+)(.*?)\n}", ptx, re.DOTALL).groups()


@pytest.mark.parametrize("name", SOURCES)
def test_nothing_spills(tmp_path, name):
    # From our own cubin, as ptxas alone allocates otherwise than it does under nvJitLink.
    tool("kernel-compile", "-", "--emit=cubin", "-o", tmp_path / "k.cubin", input=SOURCES[name]())
    cuobjdump = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"
    usage = subprocess.check_output([cuobjdump, "-res-usage", tmp_path / "k.cubin"], text=True)
    assert re.search(rf"{get_first_kernel(name)[0]}:\s+REG:\d+ STACK:(\d+)", usage)[1] == "0"


@pytest.mark.parametrize("kind", ["ld", "st"])
@pytest.mark.parametrize("name", SOURCES)
def test_data_moves_16_bytes_at_a_time(name, kind):
    # Look-back's accesses are relaxed, and so do not match.
    accesses = re.findall(
        rf"{kind}\.global[.a-z]*?(?:\.v(\d))?\.[bfsu](\d+)\s", get_first_kernel(name)[1]
    )
    sizes = [int(count or 1) * int(bits) // 8 for count, bits in accesses]
    # The rest are flags, which are a byte each, a table's words, and single elements at an end.
    wide = sum(size for size in sizes if size == 16)
    assert wide >= math.ceil(sum(sizes) * (0.3 if name == "adamw" else 0.75)) > 0


def test_a_constant_part_of_a_state_is_shuffled_once_for_all_stripes():
    shuffles = {
        name: get_first_kernel(name)[1].count("shfl.sync") for name in ("cumsum_f32", "ema")
    }
    assert shuffles["cumsum_f32"] < shuffles["ema"] < 1.25 * shuffles["cumsum_f32"]
