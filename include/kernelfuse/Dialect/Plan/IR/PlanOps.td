// The plan dialect (internal): buffers, fused regions, variants and launches.

include "kernelfuse/Dialect/Kernel/IR/KernelEnums.td"
include "kernelfuse/Dialect/Plan/IR/PlanEnums.td"
include "kernelfuse/Dialect/Plan/IR/PlanInterfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::kernelfuse::plan";
  let summary = "What the host does when a program is bound, and what each kernel computes";
  let description = [{
    Sizes, strides, addresses and guards are all i64 arithmetic on what the caller binds, so static
    shapes simplify a plan by ordinary folding, and the runtime is a small evaluator. Strides count
    elements, and addresses bytes. Operands are numbered with the arguments first, then the results.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Plan_TileParameter : AttrParameter<"Tile", "a tile"> {
  let parser = "Tile::parse($_parser)";
  let printer = "$_self.print($_printer)";
}

def Plan_TileAttr : AttrDef<Plan_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "How a tile's elements are distributed among the threads of a block";
  let description = [{
    A line is the sequence of elements along the axes, with all other indices fixed.

    Along a line, from fastest to slowest: a thread holds `run` neighbours, `lanes` threads of a
    warp sit side by side, the warp repeats that `stripes` times, and `warps` warps share the line.
    Across lines: a thread holds `columns` neighbours, and `columnLanes` adjacent lanes sit side by
    side. Threads left over from `threads` take further lines.

    A thread's neighbours in the last dimension are its columns with `across`, and else a run. With
    `vector` they may move as one. With `peeled` each line starts where the vectors of its peeled
    views do, so its first run may begin before its first element.

    With `staged`, each warp's part of a view is one stretch of memory, which it copies through shared
    memory. Such a tile takes all the columns of the region's last dimension, if it is across lines,
    and its `columnLanes` lanes take them in turn, any number of times.

    In the row schedule, a cluster of `blocks` blocks takes a line, or one block takes `repeats` tiles.
  }];
  let parameters = (ins Plan_TileParameter:$value);
  let assemblyFormat = "`<` $value `>`";
  let genVerifyDecl = 1;
}

def Plan_AccessAttr : AttrDef<Plan_Dialect, "Access"> {
  let mnemonic = "access";
  let summary = "How a load or store moves its view, and how many elements at a time";
  let description = [{
    `vector` moves aligned neighbours along the last dimension. `shifted` loads the aligned
    vectors that hold them, the first of which starts `shift` elements earlier. `peeled` is `vector`
    in a peeled tile, `staged` goes through shared memory, and `transposed` moves neighbours along
    the axis in a tile that is across lines: as vectors if the tile has them, and else through shared
    memory. `single` takes any strides. `covered` is `shifted` for an argument whose rows are whole
    vectors. It loads those whole even at the ends of its view, whose elements may be a few apart.

    In a loop, a view is `vector` or `single`, and its neighbours in memory lie `along` a dimension.
  }];
  let parameters = (ins EnumParameter<Plan_AccessMode>:$mode, "int":$width,
                        DefaultValuedParameter<"int", "0">:$shift,
                        DefaultValuedParameter<"int", "-1">:$along);
  let assemblyFormat = "`<` $mode `,` $width (`,` `shift` $shift^)? (` ` `along` $along^)? `>`";
}

def Plan_ComponentAttr : AttrDef<Plan_Dialect, "Component"> {
  let mnemonic = "component";
  let summary = "Says that an access is of one of the components that lie together at each element";
  let description = [{
    A packed tensor has `count` of them, and this is the one at `index`. The region's accesses of the
    others have the same `tensor`. They move together in chunks of `chunk`, which is 16 bytes at most.
  }];
  let parameters = (ins "int":$tensor, "int":$index, "int":$count, "int":$chunk);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    bool sharesChunk(ComponentAttr other) const {
      return other && other.getTensor() == getTensor() &&
             other.getIndex() / getChunk() == getIndex() / getChunk();
    }
  }];
}

def Plan_ScheduleAttr : AttrDef<Plan_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a fused region becomes a kernel";
  let description = [{
    `prefetch` is how many tiles ahead a block prefetches into L2, or 0. In a distributed loop, 1 means
    that each turn loads the next one's elements. `residents` is the number
    of blocks that should fit one multiprocessor, which bounds the registers, or 0. In a look-back,
    `group` tiles form a group, and groups form groups in the same way, to `levels` levels.
    With `bulk`, one instruction prefetches a whole tile. With `reloads`,
    what is cheap is loaded and computed again after each collective. With `streamsLoads`,
    loads carry the streaming hint, as stores always do. The kernel takes at most `sharedBytes` of shared memory.
    A look-back with a `grid` has about so many blocks. Each reduces many tiles, and looks back once.
  }];
  let parameters = (ins EnumParameter<Plan_ScheduleKind>:$kind, "TileAttr":$tileAttr,
                        "int":$prefetch, "int":$residents, DefaultValuedParameter<"int", "32">:$group,
                        DefaultValuedParameter<"int", "1">:$levels,
                        DefaultValuedParameter<"bool", "false">:$bulk,
                        DefaultValuedParameter<"bool", "false">:$reloads,
                        DefaultValuedParameter<"bool", "true">:$streamsLoads,
                        DefaultValuedParameter<"int", "maxSharedBytes">:$sharedBytes,
                        DefaultValuedParameter<"int", "0">:$grid);
  let assemblyFormat = [{
    `<` $kind `,` $tileAttr `,`
    struct($prefetch, $residents, $group, $levels, $bulk, $reloads, $streamsLoads, $sharedBytes, $grid) `>`
  }];
  let extraClassDeclaration = "Tile getTile() const { return getTileAttr().getValue(); }";
  let genVerifyDecl = 1;
}

def Plan_LayoutAttr : AttrDef<Plan_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "How a loop becomes a kernel";
  let description = [{
    Along each dimension, `spread` threads of a block hold `each` neighbours of the states. Both are
    powers of two, and are 1 for the steps. A tile has `steps` steps, and the code runs `unroll` of them at a time.

    With `staged`, all `threads` load a tile ahead and compute what needs no state, and hand that to
    those that hold states through shared memory. Outputs come back the same way. With `merged`,
    those threads also do the work that merges several of their values, and so hand fewer back.

    Threads take so few registers that `residents` blocks fit on a multiprocessor.
  }];
  let parameters = (ins "int":$threads, "int":$steps, "int":$unroll, ArrayRefParameter<"int">:$spread,
                        ArrayRefParameter<"int">:$each, "bool":$staged,
                        DefaultValuedParameter<"bool", "false">:$merged, DefaultValuedParameter<"int", "1">:$residents);
  let assemblyFormat = [{
    `<` `spread` `[` $spread `]` `,` `each` `[` $each `]` `,`
    struct($threads, $steps, $unroll, $staged, $merged, $residents) `>`
  }];
  let genVerifyDecl = 1;
}

def Plan_CpuTileAttr : AttrDef<Plan_Dialect, "CpuTile"> {
  let mnemonic = "cpu_tile";
  let summary = "How a region or a loop becomes a kernel for the CPU";
  let description = [{
    Vectors of `width` elements run along the dimension `lanes`, which is -1 for scalar code. A tile
    has at most `extents` indices along each dimension, and goes through all steps, or all of its lines.
    Along the innermost of those, the extent is the block that staged views move at once, or 0.
    Tiles are grouped into tasks of about `task` elements, which threads take in turn.

    With a `level`, lines are cut into chunks of at least `chunk` elements. Each kernel leaves the chunks' totals of one level of
    scans and reductions in the region's `state`, and the kernel after the last level stores the results.
  }];
  let parameters = (ins "int":$lanes, "int":$width, ArrayRefParameter<"int64_t">:$extents, "int64_t":$task,
                        DefaultValuedParameter<"int", "-1">:$level, DefaultValuedParameter<"int64_t", "1">:$chunk);
  let assemblyFormat = "`<` `extents` `[` $extents `]` `,` struct($lanes, $width, $task, $level, $chunk) `>`";
  let genVerifyDecl = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

include "kernelfuse/Dialect/Plan/IR/HostOps.td"
include "kernelfuse/Dialect/Plan/IR/ElementOps.td"
include "kernelfuse/Dialect/Plan/IR/LoopOps.td"
