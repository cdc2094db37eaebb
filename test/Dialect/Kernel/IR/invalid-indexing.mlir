// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @gather_axis(%x: tensor<4xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{has axis 1, but rank 1}}
  %y = kernel.gather %x at(%i) axis = 1 : (tensor<4xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @float_indices(%x: tensor<4xf32>) {
  // expected-error @+1 {{integers wider than i1}}
  %y = kernel.gather %x at(%x) axis = 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_does_not_broadcast(%x: tensor<4x3xf32>, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{has operands that do not broadcast}}
  %y = kernel.gather %x at(%i) axis = 0 : (tensor<4x3xf32>, tensor<2x2xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @shape_of_gathered(%x: tensor<4x3xf32>, %i: tensor<2x1xi32>) {
  // expected-error @+1 {{every result must have the one shape [2, 3]}}
  %y = kernel.gather %x at(%i) axis = 0 : (tensor<4x3xf32>, tensor<2x1xi32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @type_of_fill(%x: tensor<4xf32>, %i: i32) {
  // expected-error @+1 {{of its fill values, but has 'i32'}}
  %y = kernel.gather %x at(%i) axis = 0 fill(%i) : (tensor<4xf32>, i32, i32) -> tensor<1xf32>
  return
}

// -----

func.func @float_product(%x: tensor<4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{cannot combine floats with 'mul'; use add, min or max}}
  %y = kernel.scatter mul %x into(%x) at(%i) axis = 0 : (tensor<4xf32>, tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @unsuited_combiner(%i: tensor<4xi32>) {
  // expected-error @+1 {{cannot combine 'i32' with 'logaddexp'}}
  %y = kernel.scatter logaddexp %i into(%i) at(%i) axis = 0 : (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @type_of_values(%x: tensor<4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{needs 'f32' at position 0 of its values, but has 'i32'}}
  %y = kernel.scatter %i into(%x) at(%i) axis = 0 : (tensor<4xi32>, tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @wider_than_the_base(%v: tensor<2x3xi32>, %x: tensor<4x1xi32>, %i: i32) {
  // expected-error @+1 {{apart from the axis, they must broadcast to the base}}
  %y = kernel.scatter %v into(%x) at(%i) axis = 0 : (tensor<2x3xi32>, tensor<4x1xi32>, i32) -> tensor<4x1xi32>
  return
}

// -----

func.func @shape_of_scattered(%x: tensor<4xi32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{every result must have the one shape [4]}}
  %y = kernel.scatter %i into(%x) at(%i) axis = 0 : (tensor<2xi32>, tensor<4xi32>, tensor<2xi32>) -> tensor<2xi32>
  return
}
