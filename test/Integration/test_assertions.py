"""A `cf.assert` on data stops the run with its message, wherever it stands."""

import numpy as np
import pytest

from harness import ROOT, tool

LOOKUP = """
func.func @main(%table: tensor<?xf32>, %at: tensor<?xi64>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %table, %c0 : tensor<?xf32>
  %n = tensor.dim %at, %c0 : tensor<?xi64>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %r = linalg.map ins(%at : tensor<?xi64>) outs(%empty : tensor<?xf32>) (%given: i64, %out: f32) {
    %i = arith.index_cast %given : i64 to index
    %inside = arith.cmpi ult, %i, %size : index
    cf.assert %inside, "the index is out of range"
    %value = tensor.extract %table[%i] : tensor<?xf32>
    linalg.yield %value : f32
  }
  return %r : tensor<?xf32>
}"""
BRANCH = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%v: f32, %out: f32) {
    %zero = arith.constant 0.0 : f32
    %nine = arith.constant 9.0 : f32
    %positive = arith.cmpf ogt, %v, %zero : f32
    %y = scf.if %positive -> f32 {
      %square = arith.mulf %v, %v : f32
      %small = arith.cmpf olt, %square, %nine : f32
      cf.assert %small, "too large"
      scf.yield %square : f32
    } else {
      scf.yield %v : f32
    }
    linalg.yield %y : f32
  }
  return %r : tensor<?xf32>
}"""
STEP = """
func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %last = scf.for %t = %c0 to %n step %c1 iter_args(%balance = %zero) -> f32 {
    %change = tensor.extract %x[%t] : tensor<?xf32>
    %next = arith.addf %balance, %change : f32
    %covered = arith.cmpf oge, %next, %zero : f32
    cf.assert %covered, "overdrawn"
    scf.yield %next : f32
  }
  %r = tensor.from_elements %last : tensor<f32>
  return %r : tensor<f32>
}"""
SCALAR = """
func.func @main(%x: tensor<?xf32>, %scale: f32) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %scale, %zero : f32
  cf.assert %positive, "the scale is not positive"
  %r = arith.negf %x : tensor<?xf32>
  return %r : tensor<?xf32>
}"""
CASES = {
    "lookup": (LOOKUP, ["3xf32=5,6,7", "2xi64=2,0"], "2xf32=7,5", "2xi64=2,3", "out of range"),
    "branch": (BRANCH, ["2xf32=-8,2"], "2xf32=-8,4", "2xf32=-8,3", "too large"),
    "step": (STEP, ["3xf32=2,-2,1"], "f32=1", "3xf32=2,-3,9", "overdrawn"),
    "scalar": (SCALAR, ["1xf32=3", "f32=2"], "1xf32=-3", "f32=nan", "is not positive"),
}


@pytest.mark.parametrize("name", CASES)
def test_holds_or_stops_the_run(run, name):
    source, inputs, result, bad, message = CASES[name]
    assert run.text(source, *inputs) == [result]
    line = next(i for i, text in enumerate(source.splitlines(), 1) if "cf.assert" in text)
    error = run.error(source, *inputs[:-1], bad)
    assert error.startswith(f"program.mlir:{line}:") and message in error


def test_one_element_among_many_is_found(run):
    at = np.zeros(70_001, np.int64)
    at[54_321] = -1
    assert "out of range" in run.error(LOOKUP, "3xf32=5,6,7", at)


def test_a_gradient_keeps_the_assertion(run):
    flags = ["--gradient"]
    assert run.text(BRANCH, "2xf32=-8,2", "2xf32=1,1", flags=flags)[-1] == "2xf32=1,4"
    assert "too large" in run.error(BRANCH, "2xf32=-8,3", "2xf32=1,1", flags=flags)


def test_an_artifact_keeps_the_assertion(run, tmp_path):
    (tmp_path / "lookup.mlir").write_text(LOOKUP)
    assert tool("kernel-compile", "lookup.mlir", "-o", "lookup.kfa", cwd=tmp_path).returncode == 0
    for artifact in (tmp_path / "lookup.kfa", ROOT / "test" / "Compatibility" / "v2.kfa"):
        assert run.text(artifact, "3xf32=5,6,7", "1xi64=1") == ["1xf32=6"]
        assert "out of range" in run.error(artifact, "3xf32=5,6,7", "1xi64=3")
