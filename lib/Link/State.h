// What a module and its libraries come to while they are linked.
#pragma once

#include "LLVMReader.h"
#include "Undefined.h"
#include "kernelfuse/Link/LinkedModule.h"
#include "kernelfuse/Link/NativeCode.h"
#include "kernelfuse/Target/Backend.h"

#include "llvm/ADT/StringSet.h"

namespace kernelfuse::link {

struct LinkedModule::State {
  explicit State(mlir::Location origin);

  // LinkedModule.cpp
  void report(llvm::ArrayRef<Problem> problems);
  void report(const Status &status) {
    report(Problem{{place, getErrorText(status)}, {}, status.getCode()});
  }
  /// Runs some of LLVM. If that gives up, the error is reported, and the module is lost.
  bool guard(llvm::function_ref<void()> work);
  /// The unit of the file that holds the kernels.
  Unit &getProgram() { return isPtx ? natives.front().unit : program.unit; }
  /// `first`, and then the PTX and cubins.
  std::vector<const Unit *> withNatives(std::vector<const Unit *> first) const;

  // Linker.cpp
  bool readLibraries(llvm::ArrayRef<File> files);
  void verifyTargets();
  void verifyBudget();
  /// Null unless the graph needs libdevice and it is found.
  std::unique_ptr<llvm::Module> checkLibdevice(Graph &graph);
  void exportToNatives(const Graph &graph);
  void merge(const Graph &graph, std::unique_ptr<llvm::Module> libdevice);
  UndefinedReporter createReporter();
  /// `before` has the libraries as they were read, and so the better paths.
  void verifyOptimized(const Graph &before);

  mlir::MLIRContext &diagnostics;
  Place place;
  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  /// For kernels in PTX, this module starts empty, and they are the first of `natives`.
  LLVMCode program;
  bool isPtx = false;
  /// Whether another producer wrote the kernels.
  bool isForeign = false;
  std::vector<LLVMCode> libraries;
  std::vector<NativeCode> natives;
  /// What must stay visible, beside the kernels.
  std::vector<std::string> exported;

  Destination destination{};
  std::unique_ptr<Backend> backend;
  /// The needed names that libdevice defines.
  llvm::StringSet<> inLibdevice;
  bool needsNatives = false;
  /// What the assembler takes.
  std::vector<File> inputs;
  /// Whether the first of those is foreign kernels that need no other file.
  bool isWholeFile = false;
  bool hasFailed = false;
};

} // namespace kernelfuse::link
