// Runs scalar code on all lanes of a vector. A value that is the same in all of them stays a
// scalar.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::cpu {

inline bool isVector(mlir::Value value) { return llvm::isa<mlir::VectorType>(value.getType()); }

/// The lanes from one number up to another. There are none unless `from < to`.
struct Span {
  Int from, to;
  bool mayBeEmpty = false;
};

class Lanes {
public:
  Lanes(Emitter &e, int width, bool hasMasks, mlir::SymbolTable &symbols)
      : e(e), width(width), active(e.i64(width)), hasMasks(hasMasks), symbols(symbols) {}

  // Lanes.cpp
  mlir::VectorType widen(mlir::Type element) const { return mlir::VectorType::get(width, element); }
  mlir::Value spread(mlir::Value value);
  Values spreadEach(mlir::ValueRange values);
  /// Each lane's own number.
  Int number(unsigned bits);
  Int getMask(Span span);
  Int getActiveMask() { return getMask({e.i64(0), active}); }
  Int any(Int mask);
  mlir::Value extract(mlir::Value value, Int lane);
  /// Each lane gets the value of the one so many above it. Those with none get any.
  Values shift(mlir::ValueRange values, int distance);
  Values select(mlir::Value condition, mlir::ValueRange then, mlir::ValueRange otherwise);
  /// Runs `body` for each active lane, and gathers what it gives.
  Values forEach(mlir::TypeRange types, llvm::function_ref<Values(Int lane)> body);

  /// Clones an op of a body, whose operands may have become vectors.
  void apply(mlir::Operation *op, mlir::IRMapping &mapping);
  Values combine(mlir::FlatSymbolRefAttr combiner, mlir::ValueRange earlier,
                 mlir::ValueRange later);

  // Memory.cpp
  /// On the stack, for the whole kernel.
  mlir::Value allocate(int64_t bytes);
  mlir::Value toPointer(mlir::Value address);
  /// By so many elements, or by a vector of them.
  mlir::Value advance(mlir::Value pointer, mlir::Type element, mlir::Value count);
  /// Of a scalar or a whole vector.
  mlir::Value load(mlir::Type type, mlir::Value pointer);
  void store(mlir::Value value, mlir::Value pointer);
  /// These touch no memory outside the span, where a load gives zeros.
  mlir::Value load(mlir::Type element, mlir::Value pointer, Span span);
  void store(mlir::Value value, mlir::Value pointer, Span span);
  /// It is one load where the offsets turn out to be neighbours.
  mlir::Value gather(mlir::Type element, mlir::Value base, Int offsets, Int mask);
  void prefetch(mlir::Value pointer);
  void clear(mlir::Value pointer, int64_t bytes);
  /// The operands are those of `BlockCopy`.
  void copyBlock(mlir::Type element, mlir::ValueRange operands);

  Emitter &e;
  const int width;
  /// So many of the first lanes hold elements. The rest hold anything.
  Int active;

private:
  Values run(mlir::Block &block, mlir::IRMapping &mapping);
  Values call(llvm::StringRef function, mlir::ValueRange arguments);
  Values applyToEachLane(mlir::Operation *op, mlir::IRMapping &mapping);
  mlir::Value divide(mlir::Operation *op, mlir::IRMapping &mapping);
  bool callsExtern(mlir::Operation *op) const;
  mlir::Value getPartial();
  mlir::Value divertIfEmpty(mlir::Value pointer, Span span);
  mlir::Value toStored(mlir::Value value);
  mlir::Value fromStored(mlir::Value stored, mlir::Type type);
  void copySpan(mlir::Value to, mlir::Value from, mlir::Type element, Span span);

  bool hasMasks;
  mlir::SymbolTable &symbols;
  /// Room for one vector. Where there are no masks, part of one moves through it.
  mlir::Value partial;
};

} // namespace kernelfuse::cpu
