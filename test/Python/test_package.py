"""What the package states twice, and must keep alike."""

import re
import types
from pathlib import Path

import ml_dtypes
import pytest

import kernelfuse as kf
from kernelfuse._ir import limits

ROOT = Path(__file__).resolve().parents[2]


def test_the_limits_are_the_compilers():
    header = ROOT / "include/kernelfuse/Support/Limits.h"
    if not header.exists():
        pytest.skip("needs the compiler's source")
    theirs = dict(re.findall(r"constexpr \w+ (\w+) = (\d+);", header.read_text().replace("'", "")))
    wanted = {
        "MAX_RANK": int(theirs["maxRank"]),
        "MAX_STATE_WIDTH": int(theirs["maxStateWidth"]),
        "MAX_COMPONENTS": int(theirs["maxComponents"]),
        "MAX_OPERATIONS": int(theirs["maxOperations"]),
    }
    assert {name: value for name, value in vars(limits).items() if name.isupper()} == wanted


def test_every_public_name_is_listed_once():
    names = [name for name, value in vars(kf).items() if not isinstance(value, types.ModuleType)]
    assert sorted(kf.__all__) == sorted(name for name in names if not name.startswith("_"))


def test_every_function_knows_its_name():
    functions = {name: getattr(kf, name) for name in kf.__all__}
    found = {name: f.__name__ for name, f in functions.items() if isinstance(f, types.FunctionType)}
    assert found == {name: name for name in found}


@pytest.mark.parametrize("dtype", [kf.float16, kf.bfloat16, kf.float32, kf.float64], ids=str)
def test_floats_are_numpys(dtype):
    info = ml_dtypes.finfo(dtype.name)
    found = dtype.fraction_bits, dtype.exponent_bits, dtype.largest
    assert found == (info.nmant, info.nexp, float(info.max))
