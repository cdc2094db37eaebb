// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @no_operand(%m: tensor<4xi1>) {
  // expected-error @+1 {{needs at least one operand}}
  %n = kernel.compact mask(%m) : (tensor<4xi1>) -> tensor<i64>
  return
}

// -----

func.func @length_of_mask(%x: tensor<2x4xf32>, %m: tensor<4xi1>) {
  // expected-error @+1 {{their lengths on axis 0 must be equal}}
  %y, %n = kernel.compact %x mask(%m) : (tensor<2x4xf32>, tensor<4xi1>) -> (tensor<2x4xf32>, tensor<i64>)
  return
}

// -----

func.func @rank_of_mask(%x: tensor<2x4xf32>, %m: tensor<2x4xi1>) {
  // expected-error @+1 {{must be 1D tensor of 1-bit signless integer}}
  %y, %n = kernel.compact %x mask(%m) : (tensor<2x4xf32>, tensor<2x4xi1>) -> (tensor<2x4xf32>, tensor<i64>)
  return
}

// -----

func.func @shape_of_result(%x: tensor<4xf32>, %m: tensor<4xi1>) {
  // expected-error @+1 {{every result must have the one shape [4]}}
  %y, %n = kernel.compact %x mask(%m) : (tensor<4xf32>, tensor<4xi1>) -> (tensor<2xf32>, tensor<i64>)
  return
}

// -----

func.func @type_of_result(%x: tensor<4xf32>, %m: tensor<4xi1>) {
  // expected-error @+1 {{of its result elements}}
  %y, %n = kernel.compact %x mask(%m) : (tensor<4xf32>, tensor<4xi1>) -> (tensor<4xi1>, tensor<i64>)
  return
}

// -----

func.func @type_of_count(%x: tensor<4xf32>, %m: tensor<4xi1>) {
  // expected-error @+1 {{must be 0D tensor of 64-bit signless integer}}
  %y, %n = kernel.compact %x mask(%m) : (tensor<4xf32>, tensor<4xi1>) -> (tensor<4xf32>, tensor<i32>)
  return
}

// -----

func.func @type_of_fill(%x: tensor<4xf32>, %m: tensor<4xi1>, %k: i32) {
  // expected-error @+1 {{needs 'f32' at position 0 of its fill values, but has 'i32'}}
  %y, %n = kernel.compact %x mask(%m) fill(%k) : (tensor<4xf32>, tensor<4xi1>, i32) -> (tensor<4xf32>, tensor<i64>)
  return
}
