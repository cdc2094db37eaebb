// fault [3, "IndexOutOfRange", "the index {} is out of range; give one within the axis, or use kernelfuse.take(fill=)", "model.py", 2]
func.func @"<lambda>"(%arg0: tensor<?xf32>, %arg1: tensor<?xi64>, %arg2: f64, %flag0: tensor<1xi64> {kernel.alias = 1}) -> (tensor<?xf32>, tensor<1xi64>) {
  %1 = arith.constant 0 : index loc("model.py":2:1)
  %2 = tensor.dim %arg0, %1 : tensor<?xf32> loc("model.py":2:1)
  %3 = arith.index_cast %2 : index to i64 loc("model.py":2:1)
  %5 = arith.subi %1, %2 : index loc("model.py":2:1)
  %6 = arith.index_cast %5 : index to i64 loc("model.py":2:1)
  %14 = kernel.map %arg1 : (tensor<?xi64>) -> (tensor<?xi64>) {
  ^bb0(%0: i64 loc("model.py":2:1)):
    %4 = arith.cmpi sle, %3, %0 : i64 loc("model.py":2:1)
    %7 = arith.cmpi slt, %0, %6 : i64 loc("model.py":2:1)
    %8 = arith.ori %4, %7 : i1 loc("model.py":2:1)
    %9 = arith.constant true loc("model.py":2:1)
    %10 = arith.xori %8, %9 : i1 loc("model.py":2:1)
    %11 = arith.extui %10 : i1 to i64 loc("model.py":2:1)
    %12 = arith.constant 0 : i64 loc("model.py":2:1)
    %13 = arith.subi %12, %11 : i64 loc("model.py":2:1)
    kernel.yield %13 : i64 loc("model.py":2:1)
  } loc("model.py":2:1)
  %18 = kernel.map %arg1 : (tensor<?xi64>) -> (tensor<?xi64>) {
  ^bb0(%15: i64 loc("model.py":2:1)):
    %16 = arith.constant 6616326156397803961 : i64 loc("model.py":2:1)
    %17 = arith.xori %15, %16 : i64 loc("model.py":2:1)
    kernel.yield %17 : i64 loc("model.py":2:1)
  } loc("model.py":2:1)
  %19 = kernel.scatter %18 into(%flag0) at(%14) axis = 0 unique : (tensor<?xi64>, tensor<1xi64>, tensor<?xi64>) -> (tensor<1xi64>) loc("model.py":2:1)
  %23 = arith.index_cast %2 : index to i64 loc("model.py":2:1)
  %26 = kernel.map %arg1 : (tensor<?xi64>) -> (tensor<?xi64>) {
  ^bb0(%20: i64 loc("model.py":2:1)):
    %21 = arith.constant 0 : i64 loc("model.py":2:1)
    %22 = arith.cmpi slt, %20, %21 : i64 loc("model.py":2:1)
    %24 = arith.addi %20, %23 : i64 loc("model.py":2:1)
    %25 = arith.select %22, %24, %20 : i64 loc("model.py":2:1)
    kernel.yield %25 : i64 loc("model.py":2:1)
  } loc("model.py":2:1)
  %27 = arith.constant 0.0 : f32 loc("model.py":2:1)
  %28 = kernel.gather %arg0 at(%26) axis = 0 fill(%27) : (tensor<?xf32>, tensor<?xi64>, f32) -> (tensor<?xf32>) loc("model.py":2:1)
  %32 = kernel.map %28 : (tensor<?xf32>) -> (tensor<?xf32>) {
  ^bb0(%29: f32 loc("model.py":2:1)):
    %30 = arith.truncf %arg2 : f64 to f32 loc("model.py":2:1)
    %31 = arith.mulf %29, %30 : f32 loc("model.py":2:1)
    kernel.yield %31 : f32 loc("model.py":2:1)
  } loc("model.py":2:1)
  %33 = kernel.scan add %32 axis = 0 : (tensor<?xf32>) -> (tensor<?xf32>) loc("model.py":2:1)
  return %33, %19 : tensor<?xf32>, tensor<1xi64>
}
