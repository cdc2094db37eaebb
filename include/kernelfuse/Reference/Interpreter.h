// The reference: runs a program op by op, in plain sequential loops. It shares no code with shape
// inference, fusion or the schedules, so it can judge them.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"
#include "kernelfuse/Support/File.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::reference {

class Bodies;

class Interpreter {
public:
  /// Compiles the scalar code of a normalised program, which must outlive the interpreter.
  static mlir::FailureOr<std::unique_ptr<Interpreter>> create(mlir::func::FuncOp program,
                                                              llvm::ArrayRef<File> libraries);
  Interpreter(mlir::func::FuncOp program, std::unique_ptr<Bodies> bodies);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;
  ~Interpreter();

  /// The arguments are in host memory, and have the program's types. The results are packed.
  Result<std::vector<OwnedTensor>> run(std::span<const Tensor> arguments) const;

private:
  mlir::func::FuncOp program;
  std::unique_ptr<Bodies> bodies;
};

} // namespace kernelfuse::reference
