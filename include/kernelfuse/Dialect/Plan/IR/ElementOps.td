// The fused region, and the plan ops that describe what it does at one element.

def Plan_FusedOp : Plan_Op<"fused", [AttrSizedOperandSegments, NoTerminator, NoRegionArguments,
                                     SingleBlock]> {
  let summary = "Runs a scalar program at every element of a shape";
  let description = [{
    Scans and reductions in the body work along `axes`. The values that the region uses from
    outside, constants apart, are the parameters of its kernel.

    Folds work along the `serial` dimensions, over which each thread loops. They come first. With
    `distributed`, dimension 0 comes before them, and numbers the blocks, which take their indices round-robin.

    Fusion leaves these ops in a `plan.program`. Choosing variants gives copies of each a
    `schedule`, and moves them into kernels. `state` is the look-back state's address. `block` is the block's
    number among its member's, where the grid is shared. With `table`, the region is known not to
    fit the budget, and takes its values from an argument table.
    `reciprocals` has 2^63 over each size, rounded up, so that a kernel need not divide by it.
    With `near`, positions and bounds in a line, and each view's offsets along it, fit 32 bits.
    `reason` tells users why it is not part of an earlier region.

    A region with a `plan.carry` is a loop along dimension 0, and its values each vary along some of
    its dimensions. It gets a `layout` and no `schedule`, and its `state` is scratch memory.
    `form` tells users what was found in its step.

    For the CPU, a region of either kind gets a `cpu_tile` instead.
  }];
  let arguments = (ins Variadic<I64>:$sizes, DenseI64ArrayAttr:$axes, Optional<I64>:$state,
                       Optional<I32>:$block, UnitAttr:$table,
                       OptionalAttr<Plan_ScheduleAttr>:$schedule, OptionalAttr<StrAttr>:$reason,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$serial, UnitAttr:$distributed,
                       Variadic<I64>:$reciprocals, UnitAttr:$near,
                       OptionalAttr<Plan_LayoutAttr>:$layout, OptionalAttr<StrAttr>:$form,
                       OptionalAttr<Plan_CpuTileAttr>:$cpuTile);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `[` $sizes `]` `axes` $axes (`serial` $serial^)? (`distributed` $distributed^)? (`near` $near^)?
    (`state` $state^)? (`block` $block^)? (`table` $table^)?
    (`reciprocals` `[` $reciprocals^ `]`)?
    (`schedule` $schedule^)? (`layout` $layout^)? (`cpu_tile` $cpuTile^)?
    attr-dict-with-keyword $region
  }];
  let builders = [
    // With an empty body.
    OpBuilder<(ins "mlir::ValueRange":$sizes, "llvm::ArrayRef<int64_t>":$axes, "llvm::StringRef":$reason)>];
  let extraClassDeclaration = [{
    /// Whether each thread has the states of many scans.
    bool hasComponents() { return !getSerial().empty() && !getDistributed(); }
    bool foldsInLanes();
    bool isLoop();
    /// Whether one of its scans `counts`.
    bool hasCounts();
  }];
  let hasVerifier = 1;
}

def Plan_ReadTableOp : Plan_Op<"read_table", [MemoryEffects<[MemRead]>]> {
  let summary = "In a kernel, finds the block's member in an argument table, and reads its row";
  let arguments = (ins I64:$address, ConfinedAttr<I32Attr, [IntPositive]>:$members);
  let results = (outs I32:$block, Variadic<AnyType>:$row);
  let assemblyFormat = "$address `of` $members attr-dict (`:` type($row)^)?";
}

class Plan_ElementOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, traits # [HasParent<"FusedOp">]>;

def Plan_IndexOp : Plan_ElementOp<"index", [NoMemoryEffect]> {
  let summary = "The element's index along a dimension";
  let arguments = (ins I32Attr:$dimension);
  let results = (outs I64:$result);
  let assemblyFormat = "$dimension attr-dict";
  let hasVerifier = 1;
}

def Plan_WithinOp : Plan_ElementOp<"within", [NoMemoryEffect]> {
  let summary = "Whether the element's index along a dimension is at least `from` and below `to`";
  let description = [{
    Both are values of the host's, and `to` is not below `from`. `whole` says that no vector lies
    across either, so that one test serves all its elements. In a loop whose dimension 1 numbers
    chunks of the steps, a step's index counts from the first chunk, with `pitch` steps in each.
  }];
  let arguments = (ins I32Attr:$dimension, I64:$from, I64:$to, UnitAttr:$whole,
                       DefaultValuedAttr<I64Attr, "0">:$pitch);
  let results = (outs I1:$result);
  let assemblyFormat = "$dimension `from` $from `to` $to (`whole` $whole^)? (`pitch` $pitch^)? attr-dict";
  let hasVerifier = 1;
}

class Plan_ViewOp<string mnemonic, MemoryEffect effect, dag first = (ins), dag last = (ins)>
    : Plan_ElementOp<mnemonic, [MemoryEffects<[effect]>, AttrSizedOperandSegments]> {
  let arguments = !con(first, (ins I64:$address, Variadic<I1>:$bounds, Variadic<I64>:$strides,
                                   UnitAttr:$aliased, OptionalAttr<Plan_ComponentAttr>:$component,
                                   OptionalAttr<Plan_AccessAttr>:$access), last);
  string view = [{
    $address `[` $strides `]` (`if` $bounds^)? (`aliased` $aliased^)? (`as` $access^)? attr-dict `:`
  }];
  let hasVerifier = 1;
}

def Plan_LoadOp : Plan_ViewOp<"load", MemRead> {
  let summary = "Loads the element of a strided view";
  let description = [{
    `bounds` are results of `plan.within`. Outside them nothing is read, and the value is
    unspecified. `aliased` says that the region may also write this memory.
  }];
  let results = (outs AnyType:$result);
  let assemblyFormat = view # "type($result)";
}

def Plan_StoreOp : Plan_ViewOp<"store", MemWrite, (ins AnyType:$value),
                               (ins Variadic<I64>:$per, Optional<I64>:$bins)> {
  let summary = "Stores the element of a strided view, within its bounds";
  let description = [{
    With constant strides of 0 on all axes, a value that is the same along a line is stored once,
    even if the line is empty. `aliased` says that the region may also read this memory.

    In a loop, `per` divides each index first. Along the steps, the first of each stretch is stored.
    Along another dimension, it is 1 or the block's share.

    `bins` is for a partial sum of f32 along one dimension. Unless it is 0, it is the pitch of the
    bins of `Layout/Bins.h`, and each 256 blocks add their sums into one element of those.
  }];
  let assemblyFormat = "$value `,`" # view # "type($value) (`per` `[` $per^ `]`)? (`bins` $bins^)?";
  let builders = [
    OpBuilder<(ins "mlir::Value":$value, "mlir::Value":$address, "mlir::ValueRange":$strides,
                   CArg<"mlir::ValueRange", "{}">:$bounds), [{
      build($_builder, $_state, value, address, bounds, strides, /*aliased=*/false, ComponentAttr(),
            AccessAttr(), /*per=*/mlir::ValueRange(), /*bins=*/mlir::Value());
    }]>];
}

def Plan_GatherOp : Plan_ElementOp<"gather", [MemoryEffects<[MemRead]>]> {
  let summary = "Loads at a computed offset, or gives 0 where the condition fails";
  let description = [{
    `row` is empty, or two values of the host's. Then the condition is the same along the region's
    last dimension, and the offset goes along it in steps of the first value. Any power of two that
    divides the second divides the offset at index 0. So a packed variant can use vectors.
  }];
  let arguments = (ins I64:$address, I64:$offset, I1:$condition, Variadic<I64>:$row);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $address `[` $offset `]` `if` $condition (`row` `(` $row^ `)`)? attr-dict `:` type($result)
  }];
}

def Plan_ScatterOp : Plan_ElementOp<"scatter", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stores at a computed offset where the condition holds";
  let description = [{
    `row` is as for `plan.gather`. `combiner` names one for i32 or i64, which is applied atomically.
    The CPU applies it in order, and so takes f64 too.
    `appends` says that the offset is a scan that `counts` the condition.
  }];
  let arguments = (ins AnyType:$value, I64:$address, I64:$offset, I1:$condition, Variadic<I64>:$row,
                       OptionalAttr<Kernel_Combiner>:$combiner, UnitAttr:$appends);
  let assemblyFormat = [{
    $value `,` $address `[` $offset `]` `if` $condition (`row` `(` $row^ `)`)? (`by` $combiner^)? attr-dict
    `:` type($value)
  }];
}

class Plan_CollectiveOp<string mnemonic, list<Trait> traits>
    : Plan_ElementOp<mnemonic, traits # [NoMemoryEffect, Plan_Collective,
                                         DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let results = (outs Variadic<AnyType>:$outputs);
  let hasVerifier = 1;
}

def Plan_ScanOp : Plan_CollectiveOp<"scan", [AttrSizedOperandSegments]> {
  let summary = "Scans along the line";
  let description = [{
    `init` is the same along a line, and an exclusive scan has it. `counts` says that it sums ones
    and zeros.
  }];
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$inputs,
                       Variadic<AnyType>:$init, UnitAttr:$exclusive, UnitAttr:$reverse,
                       UnitAttr:$counts);
  let assemblyFormat = [{
    $combiner `(` $inputs `)` (`exclusive` $exclusive^)? (`reverse` $reverse^)?
    (`init` `(` $init^ `)`)? attr-dict `:` functional-type(operands, results)
  }];
}

def Plan_ReduceOp : Plan_CollectiveOp<"reduce", [SameVariadicOperandSize]> {
  let summary = "Reduces the line, and gives each of its elements the total";
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$inputs,
                       Variadic<AnyType>:$identity, UnitAttr:$commutes);
  let assemblyFormat = [{
    $combiner `(` $inputs `)` `identity` `(` $identity `)` (`commutes` $commutes^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Plan_FoldOp : Plan_ElementOp<"fold", [NoMemoryEffect, SameVariadicOperandSize,
                                          DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Reduces along the serial dimensions, or along its part's share of them";
  let description = [{
    What varies along those dimensions cannot use its results. In a region that has none, it reduces
    along the last dimension, which the lanes of a warp hold whole. Its results are then at index 0 there.
  }];
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$inputs,
                       Variadic<AnyType>:$identity);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $combiner `(` $inputs `)` `identity` `(` $identity `)` attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
