// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @unknown_combiner(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no combiner named 'sum'}}
  %y = kernel.scan sum %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @axis_past_the_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{has axis 1, but rank 1}}
  %y = kernel.scan add %x axis = 1 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @negative_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{has axis -1, but rank 1}}
  %y = kernel.scan add %x axis = -1 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @heads_do_not_broadcast(%x: tensor<4xf32>, %h: tensor<5xi1>) {
  // expected-error @+1 {{has operands that do not broadcast}}
  %y = kernel.scan add %x axis = 0 heads(%h) : (tensor<4xf32>, tensor<5xi1>) -> tensor<4xf32>
  return
}

// -----

func.func @heads_are_not_flags(%x: tensor<4xf32>) {
  // expected-error @+1 {{must be ranked tensor of 1-bit signless integer}}
  %y = kernel.scan add %x axis = 0 heads(%x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @no_operand(%h: tensor<5xi1>) {
  // expected-error @+1 {{needs at least one operand}}
  kernel.scan add axis = 0 heads(%h) : (tensor<5xi1>) -> ()
  return
}

// -----

func.func @count_of_results(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 2 result elements, but has 1}}
  %y = kernel.scan add %x, %x axis = 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @type_of_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 'f32' at position 0 of its result elements, but has 'f64'}}
  %y = kernel.scan add %x axis = 0 : (tensor<4xf32>) -> tensor<4xf64>
  return
}

// -----

func.func @shape_of_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{every result must have the one shape [4]}}
  %y = kernel.scan add %x axis = 0 : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @no_combiner(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs either a named combiner or a body}}
  %y = kernel.scan %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @two_combiners(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs either a named combiner or a body}}
  %y = kernel.scan add %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %b : f32
  }
  return
}

// -----

func.func @bitwise_on_floats(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot combine 'f32' with 'xor'}}
  %y = kernel.scan xor %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @unsigned_on_floats(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot combine 'f32' with 'umax'}}
  %y = kernel.scan umax %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @sum_of_flags(%x: tensor<4xi1>) {
  // expected-error @+1 {{cannot combine 'i1' with 'add'}}
  %y = kernel.scan add %x axis = 0 : (tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @logaddexp_on_integers(%x: tensor<4xi8>) {
  // expected-error @+1 {{cannot combine 'i8' with 'logaddexp'}}
  %y = kernel.scan logaddexp %x axis = 0 : (tensor<4xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @count_of_init(%x: tensor<4xf32>, %k: f32) {
  // expected-error @+1 {{needs 1 init values, but has 2}}
  %y = kernel.scan add %x axis = 0 init(%k, %k) : (tensor<4xf32>, f32, f32) -> tensor<4xf32>
  return
}

// -----

func.func @type_of_init(%x: tensor<4xf32>, %k: f64) {
  // expected-error @+1 {{needs 'f32' at position 0 of its init values, but has 'f64'}}
  %y = kernel.scan add %x axis = 0 init(%k) : (tensor<4xf32>, f64) -> tensor<4xf32>
  return
}

// -----

func.func @init_spans_the_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{it must be a scalar, or broadcast to [2, 1]}}
  %y = kernel.scan add %x axis = 1 init(%x) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @exclusive_body_without_init(%x: tensor<4xf32>) {
  // expected-error @+1 {{its first result has no value; give it init(...)}}
  %y = kernel.scan %x axis = 0 exclusive : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %b : f32
  }
  return
}

// -----

func.func @body_takes_one_state(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 2 body arguments, but has 1}}
  %y = kernel.scan %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%b: f32):
    kernel.yield %b : f32
  }
  return
}

// -----

func.func @order_of_options(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot have 'exclusive' here; the options are exclusive, reverse,}}
  %y = kernel.scan add %x axis = 0 reverse exclusive : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @no_yield(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a body that ends with kernel.yield}}
  %y = kernel.scan %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
  }
  return
}

// -----

func.func @unsigned(%x: tensor<4xui8>) {
  // expected-error @+1 {{so write ui8 as i8}}
  %y = kernel.scan add %x axis = 0 : (tensor<4xui8>) -> tensor<4xui8>
  return
}
