// What is refused, each with its error, for test_import.py.

// ----- matmul
// error: 'linalg.matmul' op is not supported
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4x4xf32> {
  %r = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// ----- generic_matmul
// error: 'linalg.generic' op is a matrix product
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4x4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %out, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// ----- convolution
// error: 'linalg.conv_1d' op is not supported
func.func @main(%x: tensor<7xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.conv_1d ins(%x, %v : tensor<7xf32>, tensor<4xf32>) outs(%v : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// ----- diagonal
// error: 'linalg.generic' op has an index that is neither
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%a: f32, %out: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// ----- subtraction
// error: 'linalg.generic' op reduces with a body that is not known to be associative
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%a: f32, %out: f32):
    %0 = arith.subf %a, %out : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// ----- horner
// error: 'linalg.generic' op reduces with a body that is not known to be associative
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%a: f32, %out: f32):
    %0 = arith.mulf %out, %a : f32
    %1 = arith.addf %0, %a : f32
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// ----- inconsistent_choice
// error: 'linalg.generic' op reduces with a body that is not known to be associative
func.func @main(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r, %s = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x, %y : tensor<4x4xf32>, tensor<4x4xf32>) outs(%v, %v : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %p: f32, %q: f32):
    %0 = arith.cmpf ogt, %a, %p : f32
    %1 = arith.minimumf %a, %p : f32
    %2 = arith.select %0, %b, %q : f32
    linalg.yield %1, %2 : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r : tensor<4xf32>
}

// ----- forgets_before_nan
// error: 'linalg.reduce' op reduces with a body that is not known to be associative
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.reduce ins(%x : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [1] (%a: f32, %top: f32) {
    %0 = arith.cmpf ugt, %a, %top : f32
    %1 = arith.select %0, %a, %top : f32
    linalg.yield %1 : f32
  }
  return %r : tensor<4xf32>
}

// ----- tosa_matmul
// error: 'tosa.matmul' op is not supported
func.func @main(%x: tensor<1x4x4xf32>, %z: tensor<1xf32>) -> tensor<1x4x4xf32> {
  %r = tosa.matmul %x, %x, %z, %z : (tensor<1x4x4xf32>, tensor<1x4x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x4xf32>
  return %r : tensor<1x4x4xf32>
}

// ----- tosa_unranked
// error: 'tosa.abs' op has the type 'tensor<*xf32>'
func.func @main(%x: tensor<4x4xf32>, %v: tensor<4xf32>) -> tensor<*xf32> {
  %r = tosa.abs %x : (tensor<4x4xf32>) -> tensor<*xf32>
  return %r : tensor<*xf32>
}
