// The plan ops that the runtime evaluates when a program is bound.

def Plan_ProgramOp : Plan_Op<"program", [IsolatedFromAbove, NoTerminator, NoRegionArguments,
                                         SingleBlock, Symbol]> {
  let summary = "One entry point";
  let description = [{
    `aliases` holds, for each argument, the result that may share its memory, or -1.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$signature,
                       DenseI64ArrayAttr:$aliases);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `:` $signature `aliases` $aliases attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

class Plan_HostOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, traits # [HasParent<"ProgramOp">]>;

class Plan_DimensionOp<string mnemonic> : Plan_HostOp<mnemonic, [Pure]> {
  let arguments = (ins I32Attr:$number, I32Attr:$dimension);
  let results = (outs I64:$result);
  let assemblyFormat = "$number `` `[` $dimension `]` attr-dict";
}

def Plan_SizeOp : Plan_DimensionOp<"size"> { let summary = "A size of an argument"; }
def Plan_StrideOp : Plan_DimensionOp<"stride"> { let summary = "A stride of an operand"; }

def Plan_AddressOp : Plan_HostOp<"address", [Pure]> {
  let summary = "The address of an operand's first element";
  let arguments = (ins I32Attr:$number);
  let results = (outs I64:$result);
  let assemblyFormat = "$number attr-dict";
}

def Plan_ScalarOp : Plan_HostOp<"scalar", [Pure]> {
  let summary = "The value of a scalar argument";
  let arguments = (ins I32Attr:$number);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$number attr-dict `:` type($result)";
}

def Plan_ResultOp : Plan_HostOp<"result"> {
  let summary = "States the shape of a result";
  let arguments = (ins I32Attr:$number, Variadic<I64>:$sizes);
  let assemblyFormat = "$number `[` $sizes `]` attr-dict";
}

def Plan_CheckOp : Plan_HostOp<"check"> {
  let summary = "Refuses a binding unless a condition holds";
  let description = [{ Each `{}` in the message stands for the next of `values`. }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<I64>:$values);
  let assemblyFormat = "$condition `,` $message `(` $values `)` attr-dict";
}

def Plan_BatchOp : Plan_HostOp<"batch", [NoTerminator, SingleBlock]> {
  let summary = "Does the same for several independent members, in shared launches";
  let description = [{
    The body is host code with one fused region, or its dispatch. `values` holds the body's arguments
    for each member in turn. Each member takes its own variant and gets its own allocations, and
    all that take one variant share its launches.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$members, Variadic<AnyType>:$values);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$members `(` $values `)` (`:` type($values)^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

// An op that a batch may hold, for each of its members.
class Plan_MemberOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, traits # [ParentOneOf<["ProgramOp", "BatchOp"]>]>;

class Plan_AllocationOp<string mnemonic> : Plan_MemberOp<mnemonic> {
  let arguments = (ins I64:$bytes);
  let results = (outs Res<I64, "", [MemAlloc]>:$address);
  let assemblyFormat = "$bytes attr-dict";
}

def Plan_TemporaryOp : Plan_AllocationOp<"temporary"> {
  let summary = "Scratch memory that lives from the first launch that uses it to the last";
}

def Plan_StateOp : Plan_AllocationOp<"state"> {
  let summary = "Look-back state: zeroed once, private to one launch, and kept between runs";
}

def Plan_ConstantOp : Plan_HostOp<"constant", [Pure]> {
  let summary = "The address of a dense constant";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs I64:$address);
  let assemblyFormat = "attr-dict $value";
}

def Plan_DispatchOp : Plan_MemberOp<"dispatch", [NoTerminator, NoRegionArguments, SingleBlock]> {
  let summary = "Runs the first of its variants whose guard holds";
  let description = [{ `after` numbers the program's earlier dispatches that it must follow. `reason` is its region's. }];
  let arguments = (ins DenseI64ArrayAttr:$after, OptionalAttr<StrAttr>:$reason);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`after` $after attr-dict-with-keyword $region";
}

def Plan_VariantOp : Plan_Op<"variant", [HasParent<"DispatchOp">, NoTerminator, NoRegionArguments,
                                         SingleBlock]> {
  let summary = "A guard, and the launches to make when it holds";
  let arguments = (ins I1:$guard);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$guard attr-dict-with-keyword $region";
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments, HasParent<"VariantOp">,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches a kernel, unless the grid is empty";
  let description = [{
    In a batch, or with a `row`, the kernel's first parameter is the address of an argument table,
    which holds the row of each member. The members' grids are laid end to end.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Plan_ScheduleKind:$schedule, I64:$grid,
                       I32Attr:$threads, Variadic<AnyType>:$parameters, Variadic<AnyType>:$row,
                       DefaultValuedAttr<I32Attr, "1">:$clusterBlocks);
  let assemblyFormat = [{
    $schedule $kernel `grid` $grid `threads` $threads `(` $parameters `)` attr-dict
    (`:` type($parameters)^)? (`row` `(` $row^ `)` `:` type($row))?
  }];
  let extraClassDeclaration = [{
    /// The members that its table has room for, or 0 if it has no table.
    unsigned getTableMembers();
    llvm::SmallVector<mlir::Type> getKernelParameterTypes();
  }];
}
