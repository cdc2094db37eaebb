// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @axis_past_the_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{has axis 1, but rank 1}}
  %y = kernel.iota %x axis = 1 : (tensor<4xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @shape_of_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{every result must have the one shape [4]}}
  %y = kernel.iota %x axis = 0 : (tensor<4xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @float_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{result #0 must be}}
  %y = kernel.iota %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}
