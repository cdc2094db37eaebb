// RUN: kernel-opt %s --kernel-expand-schedules --kernel-lower-block --verify-diagnostics

func.func private @add(%a: i32, %b: i32) -> i32 {
  %0 = arith.addi %a, %b : i32
  return %0 : i32
}

// Two warps need a word for each total, for each prefix, and for the block's total.
// expected-error @+1 {{the kernel takes 20 bytes of shared memory, and its schedule allows 16}}
func.func @more_than_predicted(%n: i64, %at: i64) attributes {plan.kernel} {
  %one = arith.constant 1 : i64
  plan.fused [%n] axes [0] schedule <row, <threads = 64, lanes = 32, warps = 2>, prefetch = 0, residents = 0, sharedBytes = 16> {
    %x = plan.load %at[%one] aliased : i32
    %s = plan.scan @add(%x) : (i32) -> i32
    plan.store %s, %at[%one] aliased : i32
  }
  return
}
