// The GPU's own operations, as NVVM and LLVM ops.

#include "Machine.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace mlir;

namespace kernelfuse::nvvm {

static constexpr int64_t allLanes = -1;
static constexpr StringLiteral deviceScope = "device", clusterScope = "cluster";

Int Machine::getThread() { return e(NVVM::ThreadIdXOp::create(e, e.getI32Type())); }
Int Machine::getBlock() { return e(NVVM::BlockIdXOp::create(e, e.getI32Type())); }
Int Machine::getBlockY() { return e(NVVM::BlockIdYOp::create(e, e.getI32Type())); }
void Machine::barrier() { NVVM::Barrier0Op::create(e); }

void Machine::warpBarrier() { NVVM::SyncWarpOp::create(e, Value(e.i32(allLanes))); }

void Machine::clusterBarrier() {
  NVVM::ClusterArriveOp::create(e, UnitAttr());
  NVVM::ClusterWaitOp::create(e, UnitAttr());
}

Int Machine::ballot(Int condition) {
  return e(NVVM::VoteSyncOp::create(e, e.getI32Type(), e.i32(allLanes), condition,
                                    NVVM::VoteSyncKind::ballot));
}

Int Machine::countTrailingZeros(Int bits) {
  return e(LLVM::CountTrailingZerosOp::create(e, e.getI32Type(), bits, /*is_zero_poison=*/false));
}

static Values shuffleWords(Emitter &e, ValueRange state, NVVM::ShflKind kind, Int operand) {
  Values words = packWords(e, state);
  Int clamp = e.i32(kind == NVVM::ShflKind::up ? 0 : warpLanes - 1);
  for (Value &word : words)
    word = NVVM::ShflOp::create(e, e.getI32Type(), e.i32(allLanes), word, operand, clamp, kind,
                                UnitAttr());
  return unpackWords(e, words, state.getTypes());
}

Values Machine::shuffle(ValueRange state, Int lane) {
  return shuffleWords(e, state, NVVM::ShflKind::idx, lane);
}

Values Machine::scanLanes(FlatSymbolRefAttr combiner, ValueRange state, int lanes, int stride,
                          bool reverse) {
  Int rank = getLane() / stride % lanes;
  if (reverse)
    rank = rank ^ (lanes - 1);
  Values scanned(state);
  for (int distance = 1; distance < lanes; distance *= 2) {
    Values earlier = shuffleWords(e, scanned, reverse ? NVVM::ShflKind::down : NVVM::ShflKind::up,
                                  e.i32(int64_t{distance} * stride));
    scanned = e.selectEach(rank >= distance, e.combine(combiner, earlier, scanned), scanned);
  }
  return scanned;
}

Value Machine::allocateShared(int64_t words) {
  OpBuilder detached(e.getContext());
  auto array =
      LLVM::GlobalOp::create(detached, e.getLoc(), LLVM::LLVMArrayType::get(e.getI32Type(), words),
                             /*isConstant=*/false, LLVM::Linkage::Internal, "shared", Attribute(),
                             vectorBytes, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
  symbols.insert(array);
  sharedBytes += words * 4;
  return LLVM::AddressOfOp::create(e, array);
}

Value Machine::indexShared(Value array, Int index) {
  return LLVM::GEPOp::create(e, array.getType(), e.getI32Type(), array, ValueRange{index});
}

Int Machine::loadShared(Value array, Int index) {
  return e(LLVM::LoadOp::create(e, e.getI32Type(), indexShared(array, index)));
}

void Machine::storeShared(Value array, Int index, Value word) {
  LLVM::StoreOp::create(e, word, indexShared(array, index));
}

template <typename Access>
static Access relax(Access access, StringRef scope) {
  access.setOrdering(LLVM::AtomicOrdering::monotonic);
  access.setSyncscope(scope);
  return access;
}

// Relaxed loads and stores would do, but compute-sanitizer takes those for races.
Int Machine::pollShared(Value array, Int index) {
  auto swap = LLVM::AtomicCmpXchgOp::create(e, indexShared(array, index), Value(e.i64(0)),
                                            Value(e.i64(0)), LLVM::AtomicOrdering::monotonic,
                                            LLVM::AtomicOrdering::monotonic, clusterScope);
  return e(LLVM::ExtractValueOp::create(e, swap, ArrayRef<int64_t>{0}));
}

void Machine::postShared(Int rank, Value array, Int index, Int pair) {
  Value remote = NVVM::MapaOp::create(
      e, LLVM::LLVMPointerType::get(e.getContext(), llvm::NVPTXAS::ADDRESS_SPACE_SHARED_CLUSTER),
      indexShared(array, index), Value(rank));
  LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::xchg, remote, Value(pair),
                            LLVM::AtomicOrdering::monotonic, clusterScope);
}

Value Machine::toPointer(Int address, bool isShared) {
  return LLVM::IntToPtrOp::create(
      e,
      LLVM::LLVMPointerType::get(e.getContext(), isShared ? llvm::NVPTXAS::ADDRESS_SPACE_SHARED
                                                          : llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL),
      Value(address));
}

Int Machine::loadRelaxed(Int address) {
  return e(relax(LLVM::LoadOp::create(e, e.getI64Type(), toPointer(address), /*alignment=*/8),
                 deviceScope));
}

void Machine::storeRelaxed(Int address, Int value) {
  relax(LLVM::StoreOp::create(e, Value(value), toPointer(address), /*alignment=*/8), deviceScope);
}

// The back end drops the ordering and scope, and PTX's defaults are the relaxed and gpu meant here.
Int Machine::fetchAndCombine(LLVM::AtomicBinOp combiner, Int address, Int value) {
  return e(LLVM::AtomicRMWOp::create(e, combiner, toPointer(address), Value(value),
                                     LLVM::AtomicOrdering::monotonic, deviceScope));
}

Int Machine::compareAndSwap(Int address, Int expected, Int value) {
  auto swap = LLVM::AtomicCmpXchgOp::create(e, toPointer(address), Value(expected), Value(value),
                                            LLVM::AtomicOrdering::monotonic,
                                            LLVM::AtomicOrdering::monotonic, deviceScope);
  return e(LLVM::ExtractValueOp::create(e, swap, ArrayRef<int64_t>{0}));
}

void Machine::prefetch(Int address) {
  LLVM::CallIntrinsicOp::create(e, e.getStringAttr("llvm.nvvm.prefetch.global.L2"),
                                ValueRange{toPointer(address)});
}

void Machine::prefetch(Int address, Int bytes) {
  NVVM::CpAsyncBulkPrefetchOp::create(e, toPointer(address), Value(bytes), /*l2CacheHint=*/Value());
}

} // namespace kernelfuse::nvvm
