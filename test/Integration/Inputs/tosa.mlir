// Programs in the forms that torch-mlir and other front ends emit, for test_import.py.

// ----- softmax
func.func @main(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>) {
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %top = tosa.reduce_max %x {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?x1xf32>
  %low = tosa.sub %x, %top : (tensor<?x?xf32>, tensor<?x1xf32>) -> tensor<?x?xf32>
  %e = tosa.exp %low : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %sum = tosa.reduce_sum %e {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?x1xf32>
  %inverse = tosa.reciprocal %sum : (tensor<?x1xf32>) -> tensor<?x1xf32>
  %r = tosa.mul %e, %inverse, %shift : (tensor<?x?xf32>, tensor<?x1xf32>, tensor<1xi8>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- dynamic_broadcast
func.func @main(%x: tensor<?x?xf32>, %y: tensor<1x?xf32>) -> (tensor<?x?xf32>) {
  %r = tosa.maximum %x, %y : (tensor<?x?xf32>, tensor<1x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// ----- floats
func.func @main(%x: tensor<3x40xf32>, %y: tensor<3x40xf32>) -> (tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xi1>, tensor<3x40xf32>, tensor<3x40xi32>, tensor<3x40xi1>) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %two = "tosa.const"() {values = dense<2.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %a = tosa.abs %x : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %b = tosa.add %a, %two : (tensor<3x40xf32>, tensor<1x1xf32>) -> tensor<3x40xf32>
  %r0 = tosa.ceil %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r1 = tosa.floor %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r2 = tosa.log %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r3 = tosa.rsqrt %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r4 = tosa.sin %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r5 = tosa.cos %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r6 = tosa.tanh %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r7 = tosa.sigmoid %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r8 = tosa.erf %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r9 = tosa.identity %b : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r10 = tosa.pow %b, %y : (tensor<3x40xf32>, tensor<3x40xf32>) -> tensor<3x40xf32>
  %r11 = tosa.negate %x, %zero, %zero : (tensor<3x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x40xf32>
  %r12 = tosa.clamp %x {min_val = -0.5 : f32, max_val = 1.0 : f32} : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r13 = tosa.greater %x, %y : (tensor<3x40xf32>, tensor<3x40xf32>) -> tensor<3x40xi1>
  %r14 = tosa.select %r13, %x, %b : (tensor<3x40xi1>, tensor<3x40xf32>, tensor<3x40xf32>) -> tensor<3x40xf32>
  %r15 = tosa.cast %x : (tensor<3x40xf32>) -> tensor<3x40xi32>
  %r16 = tosa.cast %x : (tensor<3x40xf32>) -> tensor<3x40xi1>
  return %r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7, %r8, %r9, %r10, %r11, %r12, %r13, %r14, %r15, %r16 : tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xi1>, tensor<3x40xf32>, tensor<3x40xi32>, tensor<3x40xi1>
}

// ----- integers
func.func @main(%x: tensor<3x40xi32>, %y: tensor<3x40xi32>, %c: tensor<3x40xi1>) -> (tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi1>, tensor<3x40xi8>, tensor<3x40xf32>) {
  %three = "tosa.const"() {values = dense<3> : tensor<1x1xi32>} : () -> tensor<1x1xi32>
  %shift = "tosa.const"() {values = dense<2> : tensor<1xi8>} : () -> tensor<1xi8>
  %r0 = tosa.bitwise_and %x, %y : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi32>
  %r1 = tosa.bitwise_or %x, %y : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi32>
  %r2 = tosa.bitwise_xor %x, %y : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi32>
  %r3 = tosa.minimum %x, %y : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi32>
  %r4 = tosa.intdiv %x, %three : (tensor<3x40xi32>, tensor<1x1xi32>) -> tensor<3x40xi32>
  %r5 = tosa.logical_left_shift %x, %three : (tensor<3x40xi32>, tensor<1x1xi32>) -> tensor<3x40xi32>
  %r6 = tosa.logical_right_shift %x, %three : (tensor<3x40xi32>, tensor<1x1xi32>) -> tensor<3x40xi32>
  %r7 = tosa.arithmetic_right_shift %x, %three {round = true} : (tensor<3x40xi32>, tensor<1x1xi32>) -> tensor<3x40xi32>
  %r8 = tosa.clz %x : (tensor<3x40xi32>) -> tensor<3x40xi32>
  %r9 = tosa.bitwise_not %x : (tensor<3x40xi32>) -> tensor<3x40xi32>
  %r10 = tosa.mul %x, %y, %shift : (tensor<3x40xi32>, tensor<3x40xi32>, tensor<1xi8>) -> tensor<3x40xi32>
  %same = tosa.equal %x, %y : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi1>
  %not = tosa.logical_not %c : (tensor<3x40xi1>) -> tensor<3x40xi1>
  %r11 = tosa.logical_xor %same, %not : (tensor<3x40xi1>, tensor<3x40xi1>) -> tensor<3x40xi1>
  %r12 = tosa.cast %x : (tensor<3x40xi32>) -> tensor<3x40xi8>
  %r13 = tosa.cast %c : (tensor<3x40xi1>) -> tensor<3x40xf32>
  return %r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7, %r8, %r9, %r10, %r11, %r12, %r13 : tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi32>, tensor<3x40xi1>, tensor<3x40xi8>, tensor<3x40xf32>
}

// ----- reductions
func.func @main(%x: tensor<3x40xf32>, %n: tensor<3x40xi32>, %c: tensor<3x40xi1>) -> (tensor<1x40xf32>, tensor<1x40xf32>, tensor<3x1xi32>, tensor<1x40xi1>, tensor<1x40xi1>, tensor<3xi32>) {
  %r0 = tosa.reduce_min %x {axis = 0 : i32} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %r1 = tosa.reduce_product %x {axis = 0 : i32} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %r2 = tosa.reduce_sum %n {axis = 1 : i32} : (tensor<3x40xi32>) -> tensor<3x1xi32>
  %r3 = tosa.reduce_all %c {axis = 0 : i32} : (tensor<3x40xi1>) -> tensor<1x40xi1>
  %r4 = tosa.reduce_any %c {axis = 0 : i32} : (tensor<3x40xi1>) -> tensor<1x40xi1>
  %r5 = tosa.argmax %n {axis = 1 : i32} : (tensor<3x40xi32>) -> tensor<3xi32>
  return %r0, %r1, %r2, %r3, %r4, %r5 : tensor<1x40xf32>, tensor<1x40xf32>, tensor<3x1xi32>, tensor<1x40xi1>, tensor<1x40xi1>, tensor<3xi32>
}

// ----- nan_modes
// It runs with NaNs.
func.func @main(%x: tensor<3x40xf32>, %y: tensor<3x40xf32>) -> (tensor<1x40xf32>, tensor<1x40xf32>, tensor<1x40xf32>, tensor<1x40xf32>, tensor<40xi32>, tensor<40xi32>, tensor<3x40xf32>, tensor<3xi32>) {
  %rreduce_maxpropagate = tosa.reduce_max %x {axis = 0 : i32, nan_mode = PROPAGATE} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %rreduce_maxignore = tosa.reduce_max %x {axis = 0 : i32, nan_mode = IGNORE} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %rreduce_minpropagate = tosa.reduce_min %x {axis = 0 : i32, nan_mode = PROPAGATE} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %rreduce_minignore = tosa.reduce_min %x {axis = 0 : i32, nan_mode = IGNORE} : (tensor<3x40xf32>) -> tensor<1x40xf32>
  %rargmaxpropagate = tosa.argmax %x {axis = 0 : i32, nan_mode = PROPAGATE} : (tensor<3x40xf32>) -> tensor<40xi32>
  %rargmaxignore = tosa.argmax %x {axis = 0 : i32, nan_mode = IGNORE} : (tensor<3x40xf32>) -> tensor<40xi32>
  %rpair = tosa.minimum %x, %y {nan_mode = IGNORE} : (tensor<3x40xf32>, tensor<3x40xf32>) -> tensor<3x40xf32>
  %rlong = tosa.argmax %x {axis = 1 : i32, nan_mode = IGNORE} : (tensor<3x40xf32>) -> tensor<3xi32>
  return %rreduce_maxpropagate, %rreduce_maxignore, %rreduce_minpropagate, %rreduce_minignore, %rargmaxpropagate, %rargmaxignore, %rpair, %rlong : tensor<1x40xf32>, tensor<1x40xf32>, tensor<1x40xf32>, tensor<1x40xf32>, tensor<40xi32>, tensor<40xi32>, tensor<3x40xf32>, tensor<3xi32>
}

// ----- views
func.func @main(%x: tensor<3x40xf32>) -> (tensor<5x3x8xf32>, tensor<4x21xf32>, tensor<3x12xf32>, tensor<6x40xf32>) {
  %cube = tosa.const_shape {values = dense<[3, 8, 5]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %start = tosa.const_shape {values = dense<[1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %size = tosa.const_shape {values = dense<[2, 7]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %times = tosa.const_shape {values = dense<[2, 3]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %margins = tosa.const_shape {values = dense<[1, 0, 2, 3]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %nine = "tosa.const"() {values = dense<9.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %c = tosa.reshape %x, %cube : (tensor<3x40xf32>, !tosa.shape<3>) -> tensor<3x8x5xf32>
  %r0 = tosa.transpose %c {perms = array<i32: 2, 0, 1>} : (tensor<3x8x5xf32>) -> tensor<5x3x8xf32>
  %s = tosa.slice %x, %start, %size : (tensor<3x40xf32>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<2x7xf32>
  %r1 = tosa.tile %s, %times : (tensor<2x7xf32>, !tosa.shape<2>) -> tensor<4x21xf32>
  %r2 = tosa.pad %s, %margins, %nine : (tensor<2x7xf32>, !tosa.shape<4>, tensor<1xf32>) -> tensor<3x12xf32>
  %back = tosa.reverse %x {axis = 1 : i32} : (tensor<3x40xf32>) -> tensor<3x40xf32>
  %r3 = tosa.concat %x, %back {axis = 0 : i32} : (tensor<3x40xf32>, tensor<3x40xf32>) -> tensor<6x40xf32>
  return %r0, %r1, %r2, %r3 : tensor<5x3x8xf32>, tensor<4x21xf32>, tensor<3x12xf32>, tensor<6x40xf32>
}

// ----- dynamic_views
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x4xf32>) -> (tensor<?xf32>, tensor<?x?xf32>, tensor<?x4xf32>, tensor<?xi32>) {
  %flat = tosa.const_shape {values = dense<[-1]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %times = tosa.const_shape {values = dense<[2, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %t = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %r0 = tosa.reshape %t, %flat : (tensor<?x?xf32>, !tosa.shape<1>) -> tensor<?xf32>
  %back = tosa.reverse %x {axis = 0 : i32} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %r1 = tosa.concat %x, %back {axis = 1 : i32} : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %r2 = tosa.tile %y, %times : (tensor<?x4xf32>, !tosa.shape<2>) -> tensor<?x4xf32>
  %r3 = tosa.argmax %x {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?xi32>
  return %r0, %r1, %r2, %r3 : tensor<?xf32>, tensor<?x?xf32>, tensor<?x4xf32>, tensor<?xi32>
}
