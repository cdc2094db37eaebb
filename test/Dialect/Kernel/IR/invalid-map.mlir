// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @operands_do_not_broadcast(%x: tensor<4xf32>, %z: tensor<5xf32>) {
  // expected-error @+1 {{has operands that do not broadcast}}
  %y = kernel.map %x, %z : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32, %w: f32):
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @result_has_another_shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{every result must have the one shape [4]}}
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<5xf32> {
  ^bb0(%v: f32):
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @no_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs at least one result}}
  kernel.map %x : (tensor<4xf32>) -> () {
  ^bb0(%v: f32):
    kernel.yield
  }
  return
}

// -----

func.func @rank_past_the_limit(%x: tensor<1x1x1x1x1x1x1x1x2xf32>) {
  // expected-error @+1 {{has rank 9, and the limit is 8}}
  %y = kernel.map %x : (tensor<1x1x1x1x1x1x1x1x2xf32>) -> tensor<1x1x1x1x1x1x1x1x2xf32> {
  ^bb0(%v: f32):
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @element_type(%x: tensor<4xui8>) {
  // expected-error @+1 {{operand #0 must be}}
  %y = kernel.map %x : (tensor<4xui8>) -> tensor<4xui8> {
  ^bb0(%v: ui8):
    kernel.yield %v : ui8
  }
  return
}

// -----

func.func @count_of_body_arguments(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 body arguments, but has 2}}
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32, %w: f32):
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @type_of_body_argument(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 'f32' at position 0 of its body arguments, but has 'f64'}}
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf64> {
  ^bb0(%v: f64):
    kernel.yield %v : f64
  }
  return
}

// -----

func.func @type_of_yield(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 'i32' at position 0 of its yielded values, but has 'f32'}}
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xi32> {
  ^bb0(%v: f32):
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @other_terminator(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a body that ends with kernel.yield}}
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32):
    llvm.unreachable
  }
  return
}

// -----

func.func @loop_in_body(%x: tensor<4xf32>, %n: index) {
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32):
    // expected-error @+1 {{is not supported in a body}}
    scf.for %i = %n to %n step %n {}
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @tensor_in_body(%x: tensor<4xf32>) {
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32):
    // expected-error @+1 {{uses 'tensor<4xf32>' in a body}}
    %0 = arith.addf %x, %x : tensor<4xf32>
    kernel.yield %v : f32
  }
  return
}

// -----

func.func @yield_outside_a_body(%c: i1) {
  scf.execute_region {
    // expected-error @+1 {{expects parent op to be one of}}
    kernel.yield
  }
  return
}
