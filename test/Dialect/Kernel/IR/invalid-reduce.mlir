// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @operands_do_not_broadcast(%x: tensor<4xf32>, %z: tensor<5xf32>) {
  // expected-error @+1 {{has operands that do not broadcast}}
  %y:2 = kernel.reduce add %x, %z axes = [0] : (tensor<4xf32>, tensor<5xf32>) -> (tensor<1xf32>, tensor<1xf32>)
  return
}

// -----

func.func @no_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs at least one axis}}
  %y = kernel.reduce add %x axes = [] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @axis_past_the_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{has axis 1, but rank 1}}
  %y = kernel.reduce add %x axes = [1] : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @axis_twice(%x: tensor<4xf32>) {
  // expected-error @+1 {{names axis 0 twice}}
  %y = kernel.reduce add %x axes = [0, 0] : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @result_drops_the_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{every result must have the one shape [2, 1]}}
  %y = kernel.reduce add %x axes = [1] : (tensor<2x4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @no_combiner(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs either a named combiner or a body}}
  %y = kernel.reduce %x axes = [0] : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @unsuited_combiner(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot combine 'f32' with 'and'}}
  %y = kernel.reduce and %x axes = [0] : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @init_spans_an_axis(%x: tensor<2x4xf32>, %k: tensor<2x1xf32>) {
  // expected-error @+1 {{it must be a scalar, or broadcast to [1, 1]}}
  %y = kernel.reduce add %x axes = [0, 1] init(%k) : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @body_yields_two_values(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 yielded values, but has 2}}
  %y = kernel.reduce %x axes = [0] : (tensor<4xf32>) -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %a, %b : f32, f32
  }
  return
}
