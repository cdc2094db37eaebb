// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @axes_out_of_order(%n: i64) {
  // expected-error @+1 {{its axes must be its dimensions in order}}
  plan.fused [%n, %n] axes [1, 0] {
    %i = plan.index 0
  }
  return
}

// -----

func.func @state_without_look_back(%n: i64) {
  // expected-error @+1 {{must have a state if, and only if, its schedule is look_back}}
  plan.fused [%n] axes [0] state %n {
    %i = plan.index 0
  }
  return
}

// -----

func.func @index_of_no_dimension(%n: i64) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{names no dimension of its region}}
    %i = plan.index 1
  }
  return
}

// -----

func.func @count_of_strides(%n: i64) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{needs one stride for each dimension}}
    %x = plan.load %n[%n, %n] : i8
  }
  return
}

// -----

func.func @exclusive_without_init(%n: i64) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{is exclusive, so it needs init}}
    %s = plan.scan @add(%n) exclusive : (i64) -> i64
  }
  return
}

// -----

func.func @state_changes_type(%n: i64) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{a first state of the same types}}
    %s = plan.scan @add(%n) : (i64) -> i32
  }
  return
}

// -----

func.func @no_such_combiner(%n: i64) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{needs @add to be a function of type '(i64, i64) -> i64'}}
    %s = plan.reduce @add(%n) identity(%n) : (i64, i64) -> i64
  }
  return
}

// -----

func.func @odd_tile() {
  // expected-error @+1 {{must be powers of two up to 1024, but one is 3}}
  %0 = arith.constant {tile = #plan.tile<threads = 32, run = 4, lanes = 3, stripes = 1, warps = 1>} 0 : i8
  return
}

// -----

func.func @part_of_a_warp() {
  // expected-error @+1 {{a tile needs whole warps}}
  %0 = arith.constant {tile = #plan.tile<threads = 16, run = 1, lanes = 32, stripes = 1, warps = 1>} 0 : i8
  return
}

// -----

func.func @columns_along_lines() {
  // expected-error @+1 {{only a tile that is across lines can have several columns}}
  %0 = arith.constant {tile = #plan.tile<threads = 32, run = 1, lanes = 32, stripes = 1, warps = 1, columns = 2>} 0 : i8
  return
}

// -----

func.func @warps_past_the_block() {
  // expected-error @+1 {{warps that share a line must be full}}
  %0 = arith.constant {tile = #plan.tile<threads = 32, run = 1, lanes = 32, stripes = 1, warps = 2>} 0 : i8
  return
}

// -----

// expected-error @+1 {{needs one entry of aliases for each argument}}
plan.program @count_of_aliases : (i8) -> () aliases [] {
  %k = plan.scalar 0 : i8
}

// -----

func.func private @kernel(i32) attributes {plan.kernel}
plan.program @launch_with_other_parameters : () -> () aliases [] {
  %true = arith.constant true
  %one = arith.constant 1 : i64
  plan.dispatch after [] {
    plan.variant %true {
      // expected-error @+1 {{needs @kernel to be a kernel with these parameters}}
      plan.launch row @kernel grid %one threads 32(%one) : i64
    }
  }
}

// -----

plan.program @batch_lacks_values : () -> () aliases [] {
  %one = arith.constant 1 : i64
  // expected-error @+1 {{needs a value for each argument of its body, for each member}}
  plan.batch 2(%one) : i64 {
  ^bb0(%size: i64):
    plan.fused[%size] axes [0] {}
  }
}

// -----

plan.program @batch_does_nothing : () -> () aliases [] {
  %one = arith.constant 1 : i64
  // expected-error @+1 {{needs one fused region or one dispatch}}
  plan.batch 2(%one, %one) : i64, i64 {
  ^bb0(%size: i64):
  }
}

// -----

func.func @no_stripes() {
  // expected-error @+1 {{run, stripes and columns must be from 1 to 1024}}
  %0 = arith.constant {given = #plan.tile<threads = 64, run = 4, lanes = 32, stripes = 0, warps = 2>} 0 : i8
  return
}

// -----

func.func @staged_vectors() {
  // expected-error @+1 {{a staged tile has full warps, and no vectors}}
  %0 = arith.constant {given = #plan.tile<threads = 64, run = 4, lanes = 32, stripes = 1, warps = 2, vector, staged>} 0 : i8
  return
}

// -----

func.func @repeats_with_barriers() {
  // expected-error @+1 {{only a tile whose warps never synchronize can repeat}}
  %0 = arith.constant {given = #plan.tile<threads = 64, run = 4, lanes = 32, stripes = 1, warps = 2, repeats = 2>} 0 : i8
  return
}

// -----

func.func @walking_cluster() {
  // expected-error @+1 {{only the row schedule has clusters}}
  %0 = arith.constant {given = #plan.schedule<walk, <threads = 64, run = 4, lanes = 32, stripes = 1, warps = 2, blocks = 2>, prefetch = 0, residents = 0>} 0 : i8
  return
}

// -----

func.func @bins_of_no_partial_sum(%n: i64, %x: f32) {
  plan.fused [%n] axes [0] {
    // expected-error @+1 {{has bins, so it needs a partial sum of f32 along one dimension}}
    plan.store %x, %n[%n] : f32 bins %n
  }
  return
}
