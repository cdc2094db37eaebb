// The scalar code of a program, compiled for the host.
#pragma once

#include "kernelfuse/Host/HostJit.h"
#include "kernelfuse/Support/File.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::reference {

/// Each value is its bits, in a slot of its own. `in` holds the block's arguments, and then the
/// scalars from outside.
using Function = void (*)(const uint64_t *in, uint64_t *out);

/// For an op with a body, that body. For a scalar op, the op itself, with no block arguments.
struct Body {
  Function compute = nullptr;
  llvm::SmallVector<mlir::Value> outside;
  /// For a named combiner: to and from the type that it works in, and its identity in that type.
  Function widen = nullptr, narrow = nullptr, identity = nullptr;
};

class Bodies {
public:
  static mlir::FailureOr<std::unique_ptr<Bodies>> compile(mlir::func::FuncOp program,
                                                          llvm::ArrayRef<File> libraries);
  const Body &get(mlir::Operation *op) const { return bodies.at(op); }

private:
  std::unique_ptr<HostJit> code;
  std::unordered_map<mlir::Operation *, Body> bodies;
};

} // namespace kernelfuse::reference
