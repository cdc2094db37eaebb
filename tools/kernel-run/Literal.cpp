// Tensors as text.

#include "Literal.h"

#include "kernelfuse/Files/Files.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"

#include <array>
#include <charconv>
#include <cstring>

using llvm::APFloat;
using llvm::StringRef;

namespace kernelfuse::tools {

static const llvm::fltSemantics &getSemantics(ElementType type) {
  if (getByteSize(type) == 2)
    return type == ElementType::F16 ? APFloat::IEEEhalf() : APFloat::BFloat();
  return type == ElementType::F32 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

static std::optional<uint64_t> parseElement(StringRef text, ElementType type) {
  if (isFloat(type)) {
    APFloat value(getSemantics(type));
    auto status =
        llvm::expectedToOptional(value.convertFromString(text, APFloat::rmNearestTiesToEven));
    if (!status || (*status & APFloat::opOverflow) != 0)
      return std::nullopt;
    return value.bitcastToAPInt().getZExtValue();
  }
  if (type == ElementType::I1 &&
      (text.equals_insensitive("true") || text.equals_insensitive("false")))
    return text.equals_insensitive("true");
  unsigned bits = type == ElementType::I1 ? 1 : 8 * getByteSize(type);
  text.consume_front("+");
  if (uint64_t value = 0; !text.getAsInteger(10, value) && llvm::isUIntN(bits, value))
    return value;
  if (int64_t value = 0; bits > 1 && !text.getAsInteger(10, value) && llvm::isIntN(bits, value))
    return value;
  return std::nullopt;
}

bool looksLikeLiteral(std::string_view text) {
  StringRef head = StringRef(text).split('=').first;
  return head.size() < text.size() && !text.ends_with(".npy") &&
         head.find_first_of("/.") == StringRef::npos;
}

/// With no shape, the file makes a vector.
static Result<OwnedTensor> readRaw(const std::string &path, ElementType type, Shape shape) {
  KERNELFUSE_LET(file, readFile(path));
  int64_t bytes = std::ssize(file.contents), size = getByteSize(type);
  if (shape.empty())
    shape = {(bytes + size - 1) / size};
  KERNELFUSE_LET(count, countElements(shape));
  if (bytes != count * size)
    return invalidInput("'", file.name, "' has ", bytes, " bytes, but ", describe(type, shape),
                        " takes ", count * size, "; give the type and shape that it holds");
  KERNELFUSE_LET(tensor, allocateOnHost(type, shape));
  std::ranges::copy(file.contents, static_cast<char *>(tensor.view.data));
  return tensor;
}

Result<OwnedTensor> parseLiteral(std::string_view text) {
  auto [head, body] = StringRef(text).split('=');
  auto refuse = [head = head](const auto &...cause) {
    return invalidInput("the literal '", head.str(), "=...' ", cause...);
  };
  Shape shape;
  StringRef name = head.trim();
  while (!name.empty() && llvm::isDigit(name.front()))
    if (name.consumeInteger(10, shape.emplace_back()) || !name.consume_front("x"))
      return refuse("has no valid shape and type; write them as in 2x3xf32=0");
  const auto &types = format::EnumValuesElementType();
  const auto *type = llvm::find_if(types, [&](ElementType each) {
    return name == "index" ? each == ElementType::I64 : name == StringRef(getName(each));
  });
  if (name.contains('?'))
    return refuse("has a size that is not known; write a number in place of '?'");
  if (type == std::end(types))
    return refuse("has no known type; use i1, i8, i16, i32, i64, index, f16, bf16, f32 or f64");

  if (body.starts_with("@"))
    return readRaw(body.drop_front().str(), *type, shape);

  if (body.contains('['))
    return refuse("has brackets; list the values in row-major order without them");
  llvm::SmallVector<StringRef> fields;
  if (!body.trim().empty())
    body.split(fields, ',');
  KERNELFUSE_LET(count, countElements(shape));
  if (fields.size() != 1 && std::ssize(fields) != count)
    return refuse("has ", fields.size(), " values; give ", count,
                  count == 1 ? "" : ", or one for all");
  std::vector<uint64_t> values;
  for (StringRef field : fields) {
    std::optional<uint64_t> bits = parseElement(field.trim(), *type);
    if (!bits)
      return refuse("has '", field.str(), "' as value ", values.size(), "; give a number that ",
                    name.str(), " can hold");
    values.push_back(*bits);
  }
  KERNELFUSE_LET(tensor, allocateOnHost(*type, shape));
  int size = getByteSize(*type);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(static_cast<char *>(tensor.view.data) + i * size,
                &values[values.size() == 1 ? 0 : i], size);
  return tensor;
}

static std::string printElement(uint64_t bits, ElementType type) {
  unsigned width = 8 * getByteSize(type);
  if (!isFloat(type))
    return std::to_string(llvm::SignExtend64(bits, width));
  APFloat value(getSemantics(type), llvm::APInt(width, bits));
  if (value.isNaN())
    return "nan";
  std::array<char, 32> digits{};
  char *end = digits.data() + digits.size();
  return {digits.data(), type == ElementType::F64
                             ? std::to_chars(digits.data(), end, value.convertToDouble()).ptr
                             : std::to_chars(digits.data(), end, value.convertToFloat()).ptr};
}

std::string printLiteral(const Tensor &tensor) {
  std::string text = describe(tensor.type, tensor.shape) + "=";
  int size = getByteSize(tensor.type);
  for (int64_t i = 0, count = *countElements(tensor.shape); i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const char *>(tensor.data) + i * size, size);
    text += (i > 0 ? "," : "") + printElement(bits, tensor.type);
  }
  return text;
}

} // namespace kernelfuse::tools
