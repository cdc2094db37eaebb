// A transformer block and a Mamba block in upstream's dialects, for 64 steps of 32 channels.
// @run makes up the data, and prints both results.

!x = tensor<64x32xf32>
!w = tensor<32x32xf32>
!scores = tensor<64x64xf32>
!state = tensor<32x32xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#parallel = ["parallel", "parallel"]

func.func private @rms_norm(%x: !x) -> !x {
  %zeros = arith.constant dense<0.0> : tensor<64xf32>
  %squares = arith.mulf %x, %x : !x
  %sums = linalg.reduce { arith.addf } ins(%squares : !x) outs(%zeros : tensor<64xf32>) dimensions = [1]
  %empty = tensor.empty() : !x
  %y = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = #parallel}
      ins(%x, %sums : !x, tensor<64xf32>) outs(%empty : !x) {
  ^bb0(%v: f32, %sum: f32, %out: f32):
    %count = arith.constant 32.0 : f32
    %mean = arith.divf %sum, %count : f32
    %root = math.sqrt %mean : f32
    %scaled = arith.divf %v, %root : f32
    linalg.yield %scaled : f32
  } -> !x
  return %y : !x
}

func.func private @silu(%x: !x) -> !x {
  %ones = arith.constant dense<1.0> : !x
  %negated = arith.negf %x : !x
  %power = math.exp %negated : !x
  %divisor = arith.addf %ones, %power : !x
  %y = arith.divf %x, %divisor : !x
  return %y : !x
}

func.func private @linear(%x: !x, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}

func.func @transformer(%x: !x, %wq: !w, %wk: !w, %wv: !w, %up: !w, %down: !w) -> !x {
  %normed = call @rms_norm(%x) : (!x) -> !x
  %q = call @linear(%normed, %wq) : (!x, !w) -> !x
  %k = call @linear(%normed, %wk) : (!x, !w) -> !x
  %v = call @linear(%normed, %wv) : (!x, !w) -> !x
  %no_scores = arith.constant dense<0.0> : !scores
  %scores = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
      ins(%q, %k : !x, !x) outs(%no_scores : !scores) -> !scores

  // The causal mask and the softmax become one kernel.
  %empty = tensor.empty() : !scores
  %masked = linalg.map ins(%scores : !scores) outs(%empty : !scores) (%score: f32, %out: f32) {
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %is_past = arith.cmpi ule, %j, %i : index
    %scale = arith.constant 0.17677669 : f32
    %scaled = arith.mulf %score, %scale : f32
    %never = arith.constant 0xFF800000 : f32
    %chosen = arith.select %is_past, %scaled, %never : f32
    linalg.yield %chosen : f32
  }
  %lowest = arith.constant dense<0xFF800000> : tensor<64xf32>
  %top = linalg.reduce { arith.maximumf } ins(%masked : !scores) outs(%lowest : tensor<64xf32>) dimensions = [1]
  %tops = linalg.broadcast ins(%top : tensor<64xf32>) outs(%empty : !scores) dimensions = [1]
  %centred = arith.subf %masked, %tops : !scores
  %powers = math.exp %centred : !scores
  %no_sums = arith.constant dense<0.0> : tensor<64xf32>
  %sum = linalg.reduce { arith.addf } ins(%powers : !scores) outs(%no_sums : tensor<64xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<64xf32>) outs(%empty : !scores) dimensions = [1]
  %weights = arith.divf %powers, %sums : !scores

  %zeros = arith.constant dense<0.0> : !x
  %attended = linalg.matmul ins(%weights, %v : !scores, !x) outs(%zeros : !x) -> !x
  %middle = arith.addf %x, %attended : !x
  %renormed = call @rms_norm(%middle) : (!x) -> !x
  %hidden = call @linear(%renormed, %up) : (!x, !w) -> !x
  %active = call @silu(%hidden) : (!x) -> !x
  %update = call @linear(%active, %down) : (!x, !w) -> !x
  %y = arith.addf %middle, %update : !x
  return %y : !x
}

func.func @mamba(%x: !x, %wu: !w, %wz: !w, %wd: !w, %wb: !w, %wc: !w, %log_a: !state, %wo: !w) -> !x {
  %normed = call @rms_norm(%x) : (!x) -> !x
  %raw = call @linear(%normed, %wu) : (!x, !w) -> !x
  %z = call @linear(%normed, %wz) : (!x, !w) -> !x

  // A causal convolution with two taps.
  %zeros = arith.constant dense<0.0> : !x
  %early = tensor.extract_slice %raw[0, 0] [63, 32] [1, 1] : !x to tensor<63x32xf32>
  %before = tensor.insert_slice %early into %zeros[1, 0] [63, 32] [1, 1] : tensor<63x32xf32> into !x
  %tap = arith.constant dense<0.5> : !x
  %tapped = arith.mulf %before, %tap : !x
  %mixed = arith.addf %raw, %tapped : !x
  %u = call @silu(%mixed) : (!x) -> !x
  %raw_steps = call @linear(%u, %wd) : (!x, !w) -> !x
  %b = call @linear(%u, %wb) : (!x, !w) -> !x
  %c = call @linear(%u, %wc) : (!x, !w) -> !x

  // The softplus, the selective scan and the gate become one kernel.
  %powers = math.exp %raw_steps : !x
  %steps = math.log1p %powers : !x
  %rates = math.exp %log_a : !state
  %a = arith.negf %rates : !state
  %first = arith.constant dense<0.0> : !state
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %last, %ys = scf.for %t = %c0 to %c64 step %c1 iter_args(%h = %first, %rows = %zeros) -> (!state, !x) {
    %ut = tensor.extract_slice %u[%t, 0] [1, 32] [1, 1] : !x to tensor<32xf32>
    %dt = tensor.extract_slice %steps[%t, 0] [1, 32] [1, 1] : !x to tensor<32xf32>
    %bt = tensor.extract_slice %b[%t, 0] [1, 32] [1, 1] : !x to tensor<32xf32>
    %ct = tensor.extract_slice %c[%t, 0] [1, 32] [1, 1] : !x to tensor<32xf32>
    %next = linalg.generic {indexing_maps = [#all, #row, #row, #column, #all], iterator_types = #parallel}
        ins(%a, %dt, %ut, %bt : !state, tensor<32xf32>, tensor<32xf32>, tensor<32xf32>) outs(%h : !state) {
    ^bb0(%rate: f32, %step: f32, %input: f32, %weight: f32, %old: f32):
      %exponent = arith.mulf %step, %rate : f32
      %decay = math.exp %exponent : f32
      %kept = arith.mulf %decay, %old : f32
      %scaled = arith.mulf %step, %input : f32
      %added = arith.mulf %scaled, %weight : f32
      %new = arith.addf %kept, %added : f32
      linalg.yield %new : f32
    } -> !state
    %no_sums = arith.constant dense<0.0> : tensor<32xf32>
    %yt = linalg.generic {indexing_maps = [#all, #column, #row], iterator_types = ["parallel", "reduction"]}
        ins(%next, %ct : !state, tensor<32xf32>) outs(%no_sums : tensor<32xf32>) {
    ^bb0(%value: f32, %weight: f32, %sum: f32):
      %product = arith.mulf %value, %weight : f32
      %more = arith.addf %sum, %product : f32
      linalg.yield %more : f32
    } -> tensor<32xf32>
    %written = tensor.insert_slice %yt into %rows[%t, 0] [1, 32] [1, 1] : tensor<32xf32> into !x
    scf.yield %next, %written : !state, !x
  }
  %skipped = arith.addf %ys, %u : !x
  %gate = call @silu(%z) : (!x) -> !x
  %gated = arith.mulf %skipped, %gate : !x

  %update = call @linear(%gated, %wo) : (!x, !w) -> !x
  %y = arith.addf %x, %update : !x
  return %y : !x
}

llvm.func @drand48() -> f64
llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.mlir.global private constant @format("%.7f\0A\00")

// Between -1/4 and 1/4.
func.func private @draw() -> !w {
  %buffer = memref.alloc() : memref<32x32xf32>
  affine.parallel (%i, %j) = (0, 0) to (32, 32) {
    %drawn = llvm.call @drand48() : () -> f64
    %half = arith.constant 0.5 : f64
    %centred = arith.subf %drawn, %half : f64
    %scaled = arith.mulf %centred, %half : f64
    %value = arith.truncf %scaled : f64 to f32
    memref.store %value, %buffer[%i, %j] : memref<32x32xf32>
  }
  %w = bufferization.to_tensor %buffer restrict : memref<32x32xf32> to !w
  return %w : !w
}

func.func private @print(%x: !x) {
  %format = llvm.mlir.addressof @format : !llvm.ptr
  affine.for %i = 0 to 64 {
    affine.for %j = 0 to 32 {
      %value = tensor.extract %x[%i, %j] : !x
      %wide = arith.extf %value : f32 to f64
      llvm.call @printf(%format, %wide) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, f64) -> i32
    }
  }
  return
}

func.func @run() {
  %0 = call @draw() : () -> !w
  %1 = call @draw() : () -> !w
  %2 = call @draw() : () -> !w
  %3 = call @draw() : () -> !w
  %4 = call @draw() : () -> !w
  %5 = call @draw() : () -> !w
  %6 = call @draw() : () -> !w
  %7 = call @draw() : () -> !w
  %8 = call @draw() : () -> !w
  %x = tensor.concat dim(0) %7, %8 : (!w, !w) -> !x
  %y = call @transformer(%x, %0, %1, %2, %3, %4) : (!x, !w, !w, !w, !w, !w) -> !x
  call @print(%y) : (!x) -> ()
  %z = call @mamba(%y, %0, %1, %2, %3, %4, %5, %6) : (!x, !w, !w, !w, !w, !w, !state, !w) -> !x
  call @print(%z) : (!x) -> ()
  return
}
