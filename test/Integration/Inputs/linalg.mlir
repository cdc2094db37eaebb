// Programs in the forms that torch-mlir and other front ends emit, for test_import.py.

// ----- checked_add
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?xf32>, %k: tensor<f32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %length = tensor.dim %y, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %n, %length : index
  cf.assert %same, "mismatched size for broadcast"
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x, %y, %k : tensor<?x?xf32>, tensor<?xf32>, tensor<f32>) outs(%e : tensor<?x?xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %out: f32):
    %huge = arith.constant 1.0e9 : f32
    %sane = arith.cmpf olt, %a, %huge : f32
    cf.assert %sane, "too large"
    %0 = arith.mulf %b, %c : f32
    %1 = arith.addf %a, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- layer_norm
func.func @main(%x: tensor<?x?xf32>, %w: tensor<?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %zero_value = arith.constant 0.0 : f32
  %zero_empty = tensor.empty(%m) : tensor<?x1xf32>
  %zero = linalg.fill ins(%zero_value : f32) outs(%zero_empty : tensor<?x1xf32>) -> tensor<?x1xf32>
  %count = arith.index_cast %n : index to i64
  %sum = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%zero : tensor<?x1xf32>) {
  ^bb0(%a: f32, %out: f32):
    %0 = arith.addf %a, %out : f32
    linalg.yield %0 : f32
  } -> tensor<?x1xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %centred = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sum : tensor<?x?xf32>, tensor<?x1xf32>) outs(%e : tensor<?x?xf32>) {
  ^bb0(%a: f32, %s: f32, %out: f32):
    %0 = arith.sitofp %count : i64 to f32
    %1 = arith.divf %s, %0 : f32
    %2 = arith.subf %a, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<?x?xf32>
  %small_value = arith.constant 1.0e-3 : f32
  %small_empty = tensor.empty(%m) : tensor<?xf32>
  %small = linalg.fill ins(%small_value : f32) outs(%small_empty : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%centred : tensor<?x?xf32>) outs(%small : tensor<?xf32>) {
  ^bb0(%a: f32, %out: f32):
    %0 = arith.mulf %a, %a : f32
    %1 = arith.addf %out, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<?xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%centred, %squares, %w : tensor<?x?xf32>, tensor<?xf32>, tensor<?xf32>) outs(%e : tensor<?x?xf32>) {
  ^bb0(%a: f32, %s: f32, %b: f32, %out: f32):
    %0 = math.rsqrt %s : f32
    %1 = arith.mulf %a, %0 : f32
    %2 = arith.mulf %1, %b : f32
    linalg.yield %2 : f32
  } -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- max_with_index
func.func @main(%x: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %low_value = arith.constant 0xFF800000 : f32
  %low_empty = tensor.empty(%m) : tensor<?xf32>
  %low = linalg.fill ins(%low_value : f32) outs(%low_empty : tensor<?xf32>) -> tensor<?xf32>
  %first_value = arith.constant 0 : i64
  %first_empty = tensor.empty(%m) : tensor<?xi64>
  %first = linalg.fill ins(%first_value : i64) outs(%first_empty : tensor<?xi64>) -> tensor<?xi64>
  %top, %at = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%low, %first : tensor<?xf32>, tensor<?xi64>) {
  ^bb0(%a: f32, %best: f32, %where: i64):
    %j = linalg.index 1 : index
    %0 = arith.index_cast %j : index to i64
    %1 = arith.maximumf %a, %best : f32
    %2 = arith.cmpf ogt, %a, %best : f32
    %3 = arith.select %2, %0, %where : i64
    linalg.yield %1, %3 : f32, i64
  } -> (tensor<?xf32>, tensor<?xi64>)
  return %top, %at : tensor<?xf32>, tensor<?xi64>
}

// ----- last_min_of_all
// The order of both loops matters, and it must hold with NaNs.
func.func @main(%x: tensor<?x?xf32>) -> (tensor<f32>, tensor<i64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %high_value = arith.constant -1.5 : f32
  %high_empty = tensor.empty() : tensor<f32>
  %high = linalg.fill ins(%high_value : f32) outs(%high_empty : tensor<f32>) -> tensor<f32>
  %none_value = arith.constant -1 : i64
  %none_empty = tensor.empty() : tensor<i64>
  %none = linalg.fill ins(%none_value : i64) outs(%none_empty : tensor<i64>) -> tensor<i64>
  %least, %at = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%high, %none : tensor<f32>, tensor<i64>) {
  ^bb0(%a: f32, %best: f32, %where: i64):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %flat = affine.apply affine_map<(i, j)[n] -> (i * n + j)>(%i, %j)[%n]
    %0 = arith.index_cast %flat : index to i64
    %1 = arith.cmpf ole, %a, %best : f32
    %2 = arith.select %1, %a, %best : f32
    %3 = arith.select %1, %0, %where : i64
    linalg.yield %2, %3 : f32, i64
  } -> (tensor<f32>, tensor<i64>)
  return %least, %at : tensor<f32>, tensor<i64>
}

// ----- permuted_and_picked
func.func @main(%x: tensor<2x3x4xi32>, %y: tensor<4x5x2xi32>, %old: tensor<3x1x4x2xi32>) -> (tensor<3x1x4x2xi32>, tensor<4x2xi32>, tensor<4x2xi32>) {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (k, 3, i)>, affine_map<(i, j, k) -> (j, 0, k, i)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %y : tensor<2x3x4xi32>, tensor<4x5x2xi32>) outs(%old : tensor<3x1x4x2xi32>) {
  ^bb0(%a: i32, %b: i32, %out: i32):
    %0 = arith.muli %a, %b : i32
    %1 = arith.subi %0, %out : i32
    linalg.yield %1 : i32
  } -> tensor<3x1x4x2xi32>
  %one_value = arith.constant 1 : i32
  %one_empty = tensor.empty() : tensor<4x2xi32>
  %one = linalg.fill ins(%one_value : i32) outs(%one_empty : tensor<4x2xi32>) -> tensor<4x2xi32>
  %s, %p = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (k, i)>], iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%x : tensor<2x3x4xi32>) outs(%one, %one : tensor<4x2xi32>, tensor<4x2xi32>) {
  ^bb0(%a: i32, %sum: i32, %product: i32):
    %0 = arith.addi %sum, %a : i32
    %1 = arith.muli %a, %product : i32
    linalg.yield %0, %1 : i32, i32
  } -> (tensor<4x2xi32>, tensor<4x2xi32>)
  return %r, %s, %p : tensor<3x1x4x2xi32>, tensor<4x2xi32>, tensor<4x2xi32>
}

// ----- triangle_and_row_dot
func.func @main(%x: tensor<?x?xf32>, %w: tensor<?xf32>) -> (tensor<?x?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %mask = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%e : tensor<?x?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %0 = arith.cmpi sle, %j, %i : index
    %1 = arith.uitofp %0 : i1 to f32
    linalg.yield %1 : f32
  } -> tensor<?x?xf32>
  %zero_value = arith.constant 0.0 : f32
  %zero_empty = tensor.empty(%m) : tensor<?xf32>
  %zero = linalg.fill ins(%zero_value : f32) outs(%zero_empty : tensor<?xf32>) -> tensor<?xf32>
  %dot = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x, %w : tensor<?x?xf32>, tensor<?xf32>) outs(%zero : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %out, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<?xf32>
  return %mask, %dot : tensor<?x?xf32>, tensor<?xf32>
}

// ----- named
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>, %w: tensor<?xf32>, %c: tensor<?x?xi1>) -> (tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %wide = linalg.broadcast ins(%w : tensor<?xf32>) outs(%e : tensor<?x?xf32>) dimensions = [0]
  %0 = linalg.add ins(%x, %wide : tensor<?x?xf32>, tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = linalg.exp ins(%0 : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %2 = linalg.select ins(%c, %1, %y : tensor<?x?xi1>, tensor<?x?xf32>, tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %3 = linalg.elementwise kind=#linalg.elementwise_kind<mul> indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]
      ins(%2, %w : tensor<?x?xf32>, tensor<?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %4 = linalg.map { arith.subf } ins(%3, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%e : tensor<?x?xf32>)
  %5 = linalg.copy ins(%4 : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %top = linalg.reduce { arith.maximumf } ins(%5 : tensor<?x?xf32>) outs(%w : tensor<?xf32>) dimensions = [0]
  %turned = tensor.empty(%n, %m) : tensor<?x?xf32>
  %t = linalg.transpose ins(%5 : tensor<?x?xf32>) outs(%turned : tensor<?x?xf32>) permutation = [1, 0]
  return %5, %top, %t : tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>
}

// ----- softmax_op
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %r = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- extracts
func.func @main(%x: tensor<?x?xf32>, %row: tensor<?xf32>, %k: tensor<f32>, %ids: tensor<?xi64>) -> tensor<?x?xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<?xi64>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%id: i64, %out: f32):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %n = tensor.dim %row, %c0 : tensor<?xf32>
    %single = arith.cmpi eq, %n, %c1 : index
    %column = arith.select %single, %c0, %j : index
    %broadcast = tensor.extract %row[%column] : tensor<?xf32>
    %scale = tensor.extract %k[] : tensor<f32>
    %last = arith.subi %n, %c1 : index
    %back = arith.subi %last, %j : index
    %flipped = tensor.extract %x[%i, %back] : tensor<?x?xf32>
    %bits = arith.index_cast %id : i64 to index
    %which = arith.andi %bits, %c1 : index
    %picked = tensor.extract %x[%which, %back] : tensor<?x?xf32>
    %0 = arith.mulf %broadcast, %scale : f32
    %1 = arith.addf %0, %flipped : f32
    %2 = arith.mulf %1, %picked : f32
    linalg.yield %2 : f32
  } -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- view_and_cat
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x4xf32>) -> (tensor<?x?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %sizes = tensor.from_elements %n, %m : tensor<2xindex>
  %view = tensor.reshape %x(%sizes) : (tensor<?x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  %width = arith.addi %n, %c4 : index
  %e = tensor.empty(%m, %width) : tensor<?x?xf32>
  %left = tensor.insert_slice %x into %e[0, 0] [%m, %n] [1, 1] : tensor<?x?xf32> into tensor<?x?xf32>
  %cat = tensor.insert_slice %y into %left[0, %n] [%m, 4] [1, 1] : tensor<?x4xf32> into tensor<?x?xf32>
  return %view, %cat : tensor<?x?xf32>, tensor<?x?xf32>
}

// ----- unsigned_max
func.func @main(%x: tensor<5x?xi8>, %first: tensor<5xi8>) -> tensor<5xi8> {
  %r = linalg.reduce ins(%x : tensor<5x?xi8>) outs(%first : tensor<5xi8>) dimensions = [1] (%a: i8, %top: i8) {
    %0 = arith.cmpi ugt, %a, %top : i8
    %1 = arith.select %0, %a, %top : i8
    linalg.yield %1 : i8
  }
  return %r : tensor<5xi8>
}

// ----- resource
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense_resource<weights> : tensor<2xf32>
  %r = linalg.mul ins(%x, %w : tensor<2xf32>, tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}
{-# dialect_resources: { builtin: { weights: "0x040000000000004000004040" } } #-}
