// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @three_neighbours(%a: i64, %n: i32) {
  // expected-error @+1 {{needs a power of two of scalars}}
  %x:3 = block.load %a stride %a count %n : i8, i8, i8
  return
}

// -----

func.func @mixed_neighbours(%a: i64, %n: i32) {
  // expected-error @+1 {{all of one type}}
  block.store(%a, %n) %a stride %a count %n : i64, i32
  return
}

// -----

func.func @lanes_past_a_warp(%n: i32) {
  // expected-error @+1 {{needs its lanes to divide a warp evenly}}
  %s = block.warp_scan @add(%n) lanes 32 stride 2 : (i32) -> i32
  return
}

// -----

func.func @no_such_combiner(%n: i32) {
  // expected-error @+1 {{needs @add to be a combiner of its states}}
  %s:2 = block.scan @add(%n) columns 1 warps 2 stride 1 : (i32) -> (i32, i32)
  return
}

// -----

func.func @no_levels(%n: i32) {
  // expected-error @+1 {{needs from 1 to 4 levels}}
  %s:2 = block.scan @add(%n) columns 1 warps 2 stride 1 {levels = 0 : i32} : (i32) -> (i32, i32)
  return
}

// -----

func.func @update_by_a_float_combiner(%v: i32, %a: i64) {
  // expected-error @+1 {{needs the name of a combiner for integers}}
  block.update logaddexp %v, %a : i32
  return
}
