// The plan ops of a loop: a fused region that carries states along its dimension 0.

def Plan_CarryOp : Plan_ElementOp<"carry"> {
  let summary = "A state before this step, which varies along the steps and along `dimensions`";
  let description = [{
    It starts from `init`. A loop's own states all go the same way. Replayed ones go the other way,
    and start again from `init` in each stretch of `interval` steps.
  }];
  let arguments = (ins AnyType:$init, DenseI64ArrayAttr:$dimensions, UnitAttr:$reverse,
                       DefaultValuedAttr<I64Attr, "0">:$interval);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $init `along` $dimensions (`reverse` $reverse^)? (`every` $interval^)? attr-dict
    `:` type($init) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Plan_AdvanceOp : Plan_ElementOp<"advance", [AllTypesMatch<["state", "next"]>]> {
  let summary = "Gives a `plan.carry` its value for the next step";
  let arguments = (ins AnyType:$state, AnyType:$next);
  let assemblyFormat = "$state `to` $next attr-dict `:` type($state)";
  let hasVerifier = 1;
}

def Plan_LastOp : Plan_ElementOp<"last", [NoMemoryEffect, AllTypesMatch<["state", "result"]>]> {
  let summary = "The value of a `plan.carry` after all steps";
  let arguments = (ins AnyType:$state);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$state attr-dict `:` type($state)";
  let hasVerifier = 1;
}

def Plan_TotalOp : Plan_ElementOp<"total", [NoMemoryEffect, SameVariadicOperandSize,
                                            DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Reduces along dimensions that one block holds whole, or along the steps";
  let description = [{
    With `partial`, it reduces only the block's share of them. Such a total, and one along the steps,
    commutes and is only stored. `sums` says that the combiner is one `arith.addf`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$inputs, Variadic<AnyType>:$identity,
                       DenseI64ArrayAttr:$dimensions, UnitAttr:$commutes, UnitAttr:$partial,
                       UnitAttr:$sums);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $combiner `(` $inputs `)` `identity` `(` $identity `)` `along` $dimensions (`commutes` $commutes^)?
    (`partial` $partial^)? (`sums` $sums^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Plan_ExchangeOp : Plan_ElementOp<"exchange", [NoMemoryEffect, AllTypesMatch<["source", "result"]>]> {
  let summary = "A value at other indices along dimensions that one block holds whole";
  let description = [{ Out of range, it is unspecified. }];
  let arguments = (ins AnyType:$source, DenseI64ArrayAttr:$dimensions, Variadic<I64>:$indices);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source `at` `[` $indices `]` `along` $dimensions attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Plan_OnlyIfOp : Plan_ElementOp<"only_if"> {
  let summary = "The loop does nothing unless a condition holds, which is the same for all elements";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Plan_ShareOp : Plan_HostOp<"share"> {
  let summary = "Stands for the indices of a dimension that one block of a loop takes, until that is chosen";
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict";
}
