// Loops, for test_import.py.

// ----- rows
func.func @main(%x: tensor<?x?xf32>, %h: tensor<?xf32>) -> (tensor<?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%steps, %n) : tensor<?x?xf32>
  %last, %all = scf.for %t = %c0 to %steps step %c1 iter_args(%state = %h, %out = %empty) -> (tensor<?xf32>, tensor<?x?xf32>) {
    %row = tensor.extract_slice %x[%t, 0] [1, %n] [1, 1] : tensor<?x?xf32> to tensor<?xf32>
    %sum = arith.addf %state, %row : tensor<?xf32>
    %next = math.tanh %sum : tensor<?xf32>
    %written = tensor.insert_slice %next into %out[%t, 0] [1, %n] [1, 1] : tensor<?xf32> into tensor<?x?xf32>
    scf.yield %next, %written : tensor<?xf32>, tensor<?x?xf32>
  }
  return %last, %all : tensor<?xf32>, tensor<?x?xf32>
}

// ----- elements_backwards
func.func @main(%x: tensor<?xf32>, %base: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %half = arith.constant 0.5 : f32
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %last, %all = scf.for %i = %c3 to %n step %c1 iter_args(%state = %half, %out = %base) -> (f32, tensor<?xf32>) {
    %t = arith.subi %n, %i : index
    %value = tensor.extract %x[%t] : tensor<?xf32>
    %kept = arith.mulf %state, %half : f32
    %next = arith.addf %kept, %value : f32
    %written = tensor.insert %next into %out[%t] : tensor<?xf32>
    scf.yield %next, %written : f32, tensor<?xf32>
  }
  return %all : tensor<?xf32>
}

// ----- every_third_column
func.func @main(%x: tensor<5x37xi32>, %h: tensor<5xi32>) -> tensor<5xi32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c36 = arith.constant 36 : index
  %last = scf.for %t = %c1 to %c36 step %c3 iter_args(%state = %h) -> tensor<5xi32> {
    %column = tensor.extract_slice %x[0, %t] [5, 1] [1, 1] : tensor<5x37xi32> to tensor<5xi32>
    %count = arith.index_cast %t : index to i32
    %counts = tensor.splat %count : tensor<5xi32>
    %scaled = arith.muli %column, %counts : tensor<5xi32>
    %next = arith.subi %scaled, %state : tensor<5xi32>
    scf.yield %next : tensor<5xi32>
  }
  return %last : tensor<5xi32>
}

// ----- no_steps
func.func @main(%x: tensor<?xf32>, %h: tensor<f32>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c90 = arith.constant 90 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %last = scf.for %t = %c90 to %n step %c1 iter_args(%state = %h) -> tensor<f32> {
    %value = tensor.extract_slice %x[%t] [1] [1] : tensor<?xf32> to tensor<f32>
    %next = arith.addf %state, %value : tensor<f32>
    scf.yield %next : tensor<f32>
  }
  return %last : tensor<f32>
}
