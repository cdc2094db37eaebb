// The block dialect (internal): what the threads of a block do alone and together.

include "kernelfuse/Dialect/Kernel/IR/KernelEnums.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Block_Dialect : Dialect {
  let name = "block";
  let cppNamespace = "::kernelfuse::block";
  let summary = "Memory accesses, warp and block collectives, and look-back";
  let description = [{
    Every schedule is built from these ops. Each is run by every thread, on that thread's values.
    A state is a list of scalars, and a combiner is a function from two states to one.

    Within a warp, the `lanes` threads that share a line are `stride` lanes apart.
  }];
}

class Block_Op<string mnemonic, list<Trait> traits = []> : Op<Block_Dialect, mnemonic, traits>;

def Block_ThreadOp : Block_Op<"thread", [Pure]> {
  let summary = "The thread's index in its block";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Block_IndexOp : Block_Op<"index", [Pure]> {
  let summary = "The block's index in the grid";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Block_LoadOp : Block_Op<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "Loads neighbouring elements, `stride` elements apart";
  let description = [{
    Only the first `count` are read, and the others are unspecified. `count` may be below 0 or
    above their number; with `whole` it never lies strictly between the two. Nor are those
    before `from` read, which is below `count` if that is above 0. With `vector` they are
    adjacent and aligned to their total size. `constant` says that the kernel never writes them, and
    `once` that no other load reads them. With `shared` they are in a `block.buffer`, and stay as they
    are until the next `block.sync_warp` or `block.sync`. `again` says that an earlier load has left them in the cache.
  }];
  let arguments = (ins I64:$address, I64:$stride, I32:$count, Optional<I32>:$from,
                       UnitAttr:$vector, UnitAttr:$whole,
                       UnitAttr:$constant, UnitAttr:$once, UnitAttr:$shared, UnitAttr:$again);
  let results = (outs Variadic<AnyType>:$values);
  let assemblyFormat = "$address `stride` $stride `count` $count (`from` $from^)? attr-dict `:` type($values)";
  let hasVerifier = 1;
}

def Block_StoreOp : Block_Op<"store", [MemoryEffects<[MemWrite]>, AttrSizedOperandSegments]> {
  let summary = "Stores neighbouring elements, as `block.load` loads them";
  let arguments = (ins Variadic<AnyType>:$values, I64:$address, I64:$stride, I32:$count,
                       Optional<I32>:$from,
                       UnitAttr:$vector, UnitAttr:$whole, UnitAttr:$once, UnitAttr:$shared);
  let assemblyFormat = [{
    `(` $values `)` $address `stride` $stride `count` $count (`from` $from^)? attr-dict `:` type($values)
  }];
  let hasVerifier = 1;
}

def Block_BufferOp : Block_Op<"buffer"> {
  let summary = "The address of some shared memory, of which each of `warps` warps has its own; with 0, all share it";
  let arguments = (ins I32Attr:$bytes, I32Attr:$warps);
  let results = (outs I64:$address);
  let assemblyFormat = "$bytes `warps` $warps attr-dict";
}

def Block_CopyOp : Block_Op<"copy", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The warp copies the bytes from `from` up to `to` into its buffer, or `out` of it";
  let description = [{
    `address` and `buffer` are aligned to a sector, and `to` is `capacity` at most. Both ends are
    multiples of `element` bytes. It moves whole vectors, and single elements only at the ends.
  }];
  let arguments = (ins I64:$address, I64:$buffer, I32:$from, I32:$to, I32Attr:$capacity,
                       I32Attr:$element, UnitAttr:$out, UnitAttr:$constant, UnitAttr:$once);
  let assemblyFormat = "$address `,` $buffer `from` $from `to` $to attr-dict";
}

def Block_SyncWarpOp : Block_Op<"sync_warp"> {
  let summary = "Orders what the lanes of a warp do to its buffers";
  let assemblyFormat = "attr-dict";
}

def Block_SyncOp : Block_Op<"sync"> {
  let summary = "Orders what all the threads of the block do to its buffers";
  let assemblyFormat = "attr-dict";
}

def Block_DivideOp : Block_Op<"divide", [Pure, SameVariadicOperandSize]> {
  let summary = "Divides several pairs of f32 as `arith.divf` does, with one branch for all";
  let arguments = (ins Variadic<F32>:$dividends, Variadic<F32>:$divisors);
  let results = (outs Variadic<F32>:$quotients);
  let assemblyFormat = "`(` $dividends `)` `by` `(` $divisors `)` attr-dict `:` type($quotients)";
}

def Block_UpdateOp : Block_Op<"update", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Atomically combines an integer in memory with a value, by a named combiner";
  let arguments = (ins Kernel_Combiner:$combiner, AnyTypeOf<[I32, I64]>:$value, I64:$address);
  let assemblyFormat = "$combiner $value `,` $address attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Block_PrefetchOp : Block_Op<"prefetch"> {
  let summary = "Starts to fetch into L2 what lies at an address, or a range in multiples of 16";
  let arguments = (ins I64:$address, Optional<I32>:$bytes);
  let assemblyFormat = "$address (`bytes` $bytes^)? attr-dict";
}

def Block_ZeroOp : Block_Op<"zero"> {
  let summary = "A zero that no compiler knows, so that what is computed from it is computed afresh";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Block_SettleOp : Block_Op<"settle"> {
  let summary = "Has values computed by here, so that what they are made of need not be kept";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Block_ShuffleOp : Block_Op<"shuffle", [AllTypesMatch<["state", "result"]>]> {
  let summary = "Reads the state of another lane of the warp";
  let arguments = (ins Variadic<AnyType>:$state, I32:$lane);
  let results = (outs Variadic<AnyType>:$result);
  let assemblyFormat = "`(` $state `)` `from` $lane attr-dict `:` type($state) `->` type($result)";
}

class Block_CollectiveOp<string mnemonic>
    : Block_Op<mnemonic, [DeclareOpInterfaceMethods<SymbolUserOpInterface>]>;

def Block_WarpScanOp : Block_CollectiveOp<"warp_scan"> {
  let summary = "Scans one state per lane, inclusively; `reverse` starts at the highest lane";
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$state, I32Attr:$lanes,
                       I32Attr:$stride, UnitAttr:$reverse);
  let results = (outs Variadic<AnyType>:$result);
  let assemblyFormat = [{
    $combiner `(` $state `)` `lanes` $lanes `stride` $stride (`reverse` $reverse^)? attr-dict
    `:` functional-type($state, $result)
  }];
}

def Block_ClaimOp : Block_Op<"claim"> {
  let summary = "Draws the block's ticket, and the epoch of this run";
  let description = [{
    Tickets go out in the order in which blocks arrive, so a block only ever waits for blocks that
    have started. Both numbers live in the word at `address`, which the last block resets.
  }];
  let arguments = (ins I64:$address, I32:$blocks);
  let results = (outs I32:$ticket, I32:$epoch);
  let assemblyFormat = "$address `of` $blocks attr-dict";
}

def Block_JoinOp : Block_Op<"join"> {
  let summary = "Waits until all the blocks of the cluster have started, and keeps each until all are past their last scan";
  let assemblyFormat = "attr-dict";
}

def Block_ScanOp : Block_Op<"scan", [AttrSizedOperandSegments,
                                     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Scans one state per warp and column, and looks back over earlier tiles";
  let description = [{
    In the lanes that a scan reaches last, `states` holds the warp's total for each of the thread's
    columns. The results are, for each
    column, all that comes before the warp, and then, for each column, the total up to the end of the
    tile. The first is unspecified where nothing comes before. All `warps` warps of the block take
    part, from the highest with `reverse`.

    With `look_back`, both include the earlier tiles of the line. `slots` is the address of the
    slots of this line's `tiles` tiles, of which `group` form a group, and so on for `levels` levels.
    The order of combination depends on `tile` alone.

    With several `blocks`, the first includes the earlier blocks of the cluster, and the second all of
    them. It then comes after a `block.join`, and in no loop.
  }];
  let arguments = (ins FlatSymbolRefAttr:$combiner, Variadic<AnyType>:$states, I32Attr:$columns,
                       I32Attr:$warps, I32Attr:$stride, UnitAttr:$reverse, Optional<I64>:$slots,
                       Optional<I32>:$tile, Optional<I32>:$tiles, Optional<I32>:$epoch,
                       DefaultValuedAttr<I32Attr, "32">:$group,
                       DefaultValuedAttr<I32Attr, "1">:$levels,
                       DefaultValuedAttr<I32Attr, "1">:$blocks);
  let results = (outs Variadic<AnyType>:$result);
  let assemblyFormat = [{
    $combiner `(` $states `)` `columns` $columns `warps` $warps `stride` $stride
    (`reverse` $reverse^)? (`look_back` $slots^ `tile` $tile `of` $tiles `epoch` $epoch)? attr-dict
    `:` functional-type($states, $result)
  }];
}
