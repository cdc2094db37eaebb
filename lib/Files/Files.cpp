// Reads files, and writes them whole or not at all.

#include "kernelfuse/Files/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <random>

namespace fs = llvm::sys::fs;

namespace kernelfuse {

Result<File> readFile(const std::string &path) {
  auto buffer =
      llvm::MemoryBuffer::getFileOrSTDIN(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return invalidInput("cannot read '", path, "': ", buffer.getError().message(),
                        "; check the path");
  return File{path == "-" ? "<stdin>" : path, (*buffer)->getBuffer().str()};
}

static Status refuse(const std::string &path, std::error_code error) {
  return invalidInput("cannot write '", path, "': ", error.message(), "; choose another path");
}

static std::error_code write(const std::string &path, std::initializer_list<std::string_view> parts,
                             fs::CreationDisposition disposition) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error, disposition);
  if (error)
    return error;
  for (std::string_view part : parts)
    stream << part;
  // Closing can fail too.
  if (path == "-")
    stream.flush();
  else
    stream.close();
  error = stream.error();
  stream.clear_error();
  return error;
}

Outputs::~Outputs() {
  for (const Pending &output : pending)
    if (!output.temporary.empty())
      std::ignore = fs::remove(output.temporary);
}

Status Outputs::add(const std::string &path, std::initializer_list<std::string_view> parts) {
  if (fs::is_directory(path))
    return refuse(path, std::make_error_code(std::errc::is_a_directory));
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    pending.push_back({path, {}, {}});
    for (std::string_view part : parts)
      pending.back().contents += part;
    return {};
  }
  // A link keeps pointing where it did.
  llvm::SmallString<256> target;
  if (fs::real_path(path, target))
    target = path;
  std::string temporary = concatenate(target.c_str(), ".", std::random_device()(), ".tmp");
  pending.push_back({target.c_str(), temporary, {}});
  std::error_code error = write(temporary, parts, fs::CD_CreateNew);
  return error ? refuse(path, error) : Status();
}

Status Outputs::commit() {
  // Streams first, as they are the ones that can still fail.
  for (const Pending &output : pending)
    if (output.temporary.empty())
      if (std::error_code error = write(output.path, {output.contents}, fs::CD_OpenExisting))
        return refuse(output.path, error);
  for (const Pending &output : pending)
    if (!output.temporary.empty())
      if (std::error_code error = fs::rename(output.temporary, output.path))
        return refuse(output.path, error);
  pending.clear();
  return {};
}

} // namespace kernelfuse
