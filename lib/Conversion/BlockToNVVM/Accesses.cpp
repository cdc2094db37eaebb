// Lowers `block.load` and `block.store` to accesses of memory, 16 bytes wide where they can
// be.

#include "Lowerings.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kernelfuse::nvvm {

namespace {
/// Neighbouring elements in memory. They move in chunks: one element each, or up to 16 bytes of
/// whole 32-bit words, which stay packed until they are used.
class Neighbours {
public:
  template <typename Op>
  Neighbours(Machine &machine, Op op)
      : machine(machine), e(machine.e), type(op.getValues().front().getType()),
        bytes(getByteSize(type)), size(std::ssize(op.getValues())), address(e(op.getAddress())),
        stride(e(op.getStride())), count(e(op.getCount())),
        from(op.getFrom() ? e(op.getFrom()) : e.i32(0)), whole(op.getWhole() || size == 1),
        once(op.getOnce()), isShared(op.getShared()),
        perChunk(op.getVector() ? std::min(size, vectorBytes / bytes) : 1) {}

  Values load(bool constant) {
    auto loadAll = [&] {
      Values chunks;
      for (int64_t i = 0; i < size; i += perChunk)
        chunks.push_back(loadAt(e.i64(i), getChunkType(), constant, once));
      return chunks;
    };
    auto loadNone = [&] {
      return Values(size / perChunk, LLVM::ZeroOp::create(e, getChunkType()));
    };
    // Positions that are not there read the nearest that is, which takes no branch.
    auto loadSome = [&] {
      Values elements;
      for (int64_t i = 0; i < size; ++i)
        elements.push_back(loadAt(clamp(i), getElementType(), constant, false));
      return pack(elements);
    };
    Values chunks = whole ? e.ifElse(count > 0, loadAll, loadNone)
                          : e.ifElse(isFull(), loadAll,
                                     [&] { return e.ifElse(count > 0, loadSome, loadNone); });
    return llvm::map_to_vector(unpack(chunks), [&](Value bits) {
      return type.isInteger(1) ? Value(!e(bits).equals(0)) : e.fromBits(e(bits), type);
    });
  }

  void store(ValueRange values) {
    Values elements = llvm::map_to_vector(
        values, [&](Value value) -> Value { return e.toBits(value).toWidth(8 * bytes); });
    auto storeAll = [&] {
      for (auto [i, chunk] : llvm::enumerate(pack(elements)))
        storeAt(e.i64(static_cast<int64_t>(i) * perChunk), chunk, once);
      return Values();
    };
    // Positions past the count go to the last element first, and its own value then overwrites
    // them.
    auto storeSome = [&] {
      if (from.getConstant() != 0) {
        for (int64_t i = 0; i < size; ++i)
          e.ifThen((from <= i) & (count > i), [&] { storeAt(e.i64(i), elements[i], false); });
        return;
      }
      for (int64_t i = size - 2; i >= 0; --i)
        storeAt(clamp(i), elements[i], false);
    };
    if (whole)
      e.ifThen(count > 0, storeAll);
    else
      e.ifElse(isFull(), storeAll, [&] { return e.ifThen(count > 0, storeSome), Values(); });
  }

private:
  Int isFull() const { return (count >= size) & from.equals(0); }
  Int clamp(int64_t position) const {
    Int index = (count - 1).min(position);
    return (from.getConstant() == 0 ? index : index.max(from)).toWidth(64);
  }
  Type getElementType() { return e.getIntegerType(8 * bytes); }
  /// The integers that make up a chunk.
  int64_t getPartBytes() const { return std::min(perChunk * bytes, std::max<int64_t>(bytes, 4)); }
  int64_t getParts() const { return perChunk * bytes / getPartBytes(); }
  Type getChunkType() {
    Type part = e.getIntegerType(8 * getPartBytes());
    return getParts() == 1 ? part : VectorType::get(getParts(), part);
  }
  unsigned getAlignment(Type accessed) {
    return accessed == getElementType() ? bytes : perChunk * bytes;
  }
  Value getPointer(Int index) {
    return machine.toPointer(address + index * stride * bytes, isShared);
  }

  Value loadAt(Int index, Type accessed, bool constant, bool streaming) {
    return LLVM::LoadOp::create(e, accessed, getPointer(index), getAlignment(accessed),
                                /*isVolatile=*/false, streaming, constant);
  }
  void storeAt(Int index, Value value, bool streaming) {
    LLVM::StoreOp::create(e, value, getPointer(index), getAlignment(value.getType()),
                          /*isVolatile=*/false, streaming);
  }

  Values pack(ValueRange elements) {
    Values chunks;
    int64_t perPart = getPartBytes() / bytes;
    for (int64_t first = 0; first < size; first += perChunk) {
      Value chunk = getParts() == 1 ? Value() : LLVM::PoisonOp::create(e, getChunkType());
      for (int64_t p = 0; p < getParts(); ++p) {
        Int part = e.constant(e.getIntegerType(8 * getPartBytes()), 0);
        for (int64_t i = 0; i < perPart; ++i)
          part = e(elements[first + p * perPart + i]).toWidth(8 * getPartBytes())
                     << (8 * bytes * i) |
                 part;
        chunk =
            chunk ? Value(LLVM::InsertElementOp::create(e, chunk, part, e.i32(p))) : Value(part);
      }
      chunks.push_back(chunk);
    }
    return chunks;
  }

  Values unpack(ValueRange chunks) {
    Values elements;
    for (Value chunk : chunks)
      for (int64_t p = 0; p < getParts(); ++p) {
        Int part =
            e(getParts() == 1 ? chunk : LLVM::ExtractElementOp::create(e, chunk, Value(e.i32(p))));
        for (int64_t shift = 0; shift < 8 * getPartBytes(); shift += 8 * bytes)
          elements.push_back((part >> shift).toWidth(8 * bytes));
      }
    return elements;
  }

  Machine &machine;
  Emitter &e;
  Type type;
  int64_t bytes, size;
  Int address, stride, count, from;
  bool whole, once, isShared;
  int64_t perChunk;
};
} // namespace

Values lowerLoad(Machine &machine, block::LoadOp load) {
  return Neighbours(machine, load).load(load.getConstant());
}

void lowerStore(Machine &machine, block::StoreOp store) {
  Neighbours(machine, store).store(store.getValues());
}

static std::optional<LLVM::AtomicBinOp> findAtomic(kernel::Combiner combiner) {
  using enum kernel::Combiner;
  using Atomic = LLVM::AtomicBinOp;
  for (auto [named, atomic] : {std::pair{Add, Atomic::add},
                               {Min, Atomic::min},
                               {Max, Atomic::max},
                               {UMin, Atomic::umin},
                               {UMax, Atomic::umax},
                               {And, Atomic::_and},
                               {Or, Atomic::_or},
                               {Xor, Atomic::_xor}})
    if (named == combiner)
      return atomic;
  return std::nullopt;
}

void lowerUpdate(Machine &machine, block::UpdateOp update) {
  Emitter &e = machine.e;
  Int address = e(update.getAddress()), value = e(update.getValue());
  kernel::Combiner combiner = update.getCombiner();
  if (std::optional<LLVM::AtomicBinOp> atomic = findAtomic(combiner)) {
    machine.fetchAndCombine(*atomic, address, value);
    return;
  }
  auto attempt = [&](Int expected) -> Values {
    Int combined = e(kernel::buildNamedCombiner(e, e.getLoc(), combiner, expected, value));
    return {expected, machine.compareAndSwap(address, expected, combined)};
  };
  e.retry(
      attempt(e(e.constant(kernel::getIdentity(combiner, update.getValue().getType())))),
      [&](ValueRange last) { return !e(last[0]).equals(e(last[1])); },
      [&](ValueRange last) { return attempt(e(last[1])); });
}

} // namespace kernelfuse::nvvm
