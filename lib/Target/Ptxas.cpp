// Assembles one file of PTX by running the toolkit's ptxas.

#include "Log.h"
#include "kernelfuse/Target/Assembler.h"
#include "kernelfuse/Target/Toolkit.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace kernelfuse {

static std::string readOrEmpty(const std::string &path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : std::string();
}

Result<std::vector<uint8_t>> assembleWithPtxas(const File &ptx, const std::string &target) {
  std::vector<std::string> paths = getToolkitPaths({"bin/ptxas"});
  auto ptxas = find_if(paths, [](const std::string &path) { return sys::fs::can_execute(path); });
  SmallString<128> folder;
  if (ptxas == paths.end() || sys::fs::createUniqueDirectory("kernelfuse", folder))
    return makeError(StatusCode::Unavailable, "ptxas cannot be run");
  scope_exit remove([&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = (folder + "/input.ptx").str(), output = (folder + "/output.cubin").str(),
              log = (folder + "/log").str();
  int status = -1;
  if (!sys::writeFileWithEncoding(input, ptx.contents))
    status = sys::ExecuteAndWait(*ptxas, {*ptxas, "-arch", target, input, "-o", output},
                                 std::nullopt, {StringRef(), log, log});
  if (status == -1)
    return makeError(StatusCode::Unavailable, "ptxas cannot be run");
  std::string cubin = readOrEmpty(output);
  if (status != 0 || cubin.empty())
    return invalidInput("ptxas could not assemble for ", target,
                        "; mend what it reports, or use a toolkit that supports this")
        .with(readLog(readOrEmpty(log), ptx.name));
  return std::vector<uint8_t>(cubin.begin(), cubin.end());
}

} // namespace kernelfuse
