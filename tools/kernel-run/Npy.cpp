// NumPy's .npy files: a magic string, a Python dict that describes the array, and its bytes.

#include "Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/StringSwitch.h"

#include <algorithm>
#include <cstring>

using llvm::StringRef;

namespace kernelfuse::tools {

static constexpr llvm::StringLiteral magic = "\x93NUMPY";

namespace {
struct Header {
  std::optional<std::string> descriptor;
  std::optional<bool> fortranOrder;
  std::optional<Shape> shape;
};

class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : text(text) {}

  std::optional<Header> parse() {
    Header header;
    bool parsed = take("{") && parseList("}", [&] {
                    std::optional<std::string> key = parseString();
                    if (!key || !take(":"))
                      return false;
                    if (key == "descr")
                      return (header.descriptor = parseString()).has_value();
                    if (key == "fortran_order")
                      return *(header.fortranOrder = take("True")) || take("False");
                    return key == "shape" && take("(") && parseSizes(header.shape.emplace());
                  });
    return parsed && take("") && text.empty() && header.descriptor && header.fortranOrder &&
                   header.shape
               ? std::optional(header)
               : std::nullopt;
  }

private:
  bool take(StringRef token) {
    while ((text = text.ltrim()).starts_with("#"))
      text = text.split('\n').second;
    return text.consume_front(token);
  }
  bool parseList(StringRef end, llvm::function_ref<bool()> parseItem) {
    while (!take(end)) {
      if (!parseItem())
        return false;
      if (!take(","))
        return take(end);
    }
    return true;
  }
  /// Adjacent strings are one.
  std::optional<std::string> parseString() {
    std::optional<std::string> whole;
    for (;;) {
      take("u") || take("r");
      if (!text.starts_with("'") && !text.starts_with("\""))
        return whole;
      StringRef part;
      std::tie(part, text) = text.drop_front().split(text.front());
      whole = whole.value_or("") + part.str();
    }
  }
  bool parseSizes(Shape &shape) {
    return parseList(")", [&] {
      take("+");
      bool isNumber = !text.consumeInteger(0, shape.emplace_back());
      // Python 2 marked long integers.
      take("L");
      return isNumber;
    });
  }

  StringRef text;
};
} // namespace

/// A descriptor is whatever numpy.dtype takes. This gives its kind and its size, as in "i4".
static StringRef getCode(StringRef descriptor) {
  if (descriptor.find_first_of("<>|=") == 0)
    descriptor = descriptor.drop_front();
  return llvm::StringSwitch<StringRef>(descriptor)
      .Cases({"?", "bool", "bool_"}, "b1")
      .Cases({"b", "B", "int8", "uint8", "byte", "ubyte"}, "i1")
      .Cases({"h", "H", "int16", "uint16", "short", "ushort"}, "i2")
      .Cases({"i", "I", "int32", "uint32", "intc", "uintc"}, "i4")
      .Cases({"l", "L", "q", "Q", "n", "N", "p", "P", "int64", "uint64"}, "i8")
      .Cases({"int", "int_", "uint", "intp", "uintp", "long", "ulong", "longlong", "ulonglong"},
             "i8")
      .Cases({"e", "float16", "half"}, "f2")
      .Cases({"f", "float32", "single"}, "f4")
      .Cases({"d", "float64", "double", "float"}, "f8")
      .Default(descriptor);
}

static std::optional<ElementType> getElementType(StringRef code, ElementType wanted) {
  if (wanted == ElementType::BF16 && (code == "i2" || code == "u2" || code == "V2"))
    return ElementType::BF16;
  if (code == "b1")
    return ElementType::I1;
  for (ElementType type : format::EnumValuesElementType())
    if (type != ElementType::I1 && type != ElementType::BF16 &&
        code.drop_front(!code.empty()) == std::to_string(getByteSize(type)) &&
        StringRef(isFloat(type) ? "f" : "iu").contains(code.front()))
      return type;
  return std::nullopt;
}

Result<OwnedTensor> readNpy(const File &file, ElementType wanted) {
  auto refuse = [&](const auto &...cause) { return invalidInput("'", file.name, "' ", cause...); };
  StringRef bytes = file.contents;
  if (!bytes.consume_front(magic))
    return refuse("is not a .npy file; write it with numpy.save, or take its raw bytes with ",
                  getName(wanted), "=@", file.name);
  if (bytes.size() >= 2 && (bytes[0] < 1 || bytes[0] > 3 || bytes[1] != 0))
    return refuse("has .npy version ", static_cast<int>(bytes[0]), ".", static_cast<int>(bytes[1]),
                  "; save it as version 1.0, 2.0 or 3.0");
  size_t start = bytes.starts_with("\1") ? 4 : 6, length = 0;
  if (bytes.size() >= start)
    std::memcpy(&length, bytes.data() + 2, start - 2);
  if (bytes.size() < start + length)
    return refuse("ends inside its header; save it again");
  std::optional<Header> header = HeaderParser(bytes.substr(start, length)).parse();
  if (!header)
    return refuse("has a header that is damaged, or that describes records; save a plain array "
                  "with numpy.save");

  std::optional<ElementType> type = getElementType(getCode(*header->descriptor), wanted);
  if (!type)
    return refuse("holds '", *header->descriptor, "'; convert it to ", getName(wanted));
  Result<int64_t> count = countElements(*header->shape);
  if (!count.ok())
    return refuse("has a damaged shape: ", getErrorText(count.getStatus()));
  StringRef data = bytes.drop_front(start + length);
  size_t size = getByteSize(*type);
  // Of several arrays that were saved to one file, numpy.load takes the first.
  if (data.substr(*count * size).starts_with(magic))
    data = data.take_front(*count * size);
  if (data.size() != *count * size)
    return refuse("has ", data.size(), " bytes of data, but ", describe(*type, *header->shape),
                  " takes ", *count * size, "; save it again");

  KERNELFUSE_LET(tensor, allocateOnHost(*type, *header->shape));
  auto *elements = static_cast<char *>(tensor.view.data);
  std::ranges::copy(data, elements);
  if (header->descriptor->starts_with(">"))
    for (size_t at = 0; at < data.size(); at += size)
      std::reverse(elements + at, elements + at + size);
  if (*header->fortranOrder) {
    tensor.view.strides = getPackedStrides(Shape(header->shape->rbegin(), header->shape->rend()));
    std::ranges::reverse(tensor.view.strides);
  }
  return tensor;
}

std::string getNpyHeader(const Tensor &tensor) {
  std::string code = concatenate(getByteSize(tensor.type) == 1 ? "|" : "<",
                                 isFloat(tensor.type) ? "f" : "i", getByteSize(tensor.type));
  if (tensor.type == ElementType::I1 || tensor.type == ElementType::BF16)
    code = tensor.type == ElementType::I1 ? "|b1" : "<u2";
  std::string text = "{'descr': '" + code + "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.shape)
    text += std::to_string(size) + ",";
  text += ")}";
  constexpr size_t alignment = 64, prefixBytes = magic.size() + 4;
  text.append(alignment - 1 - (prefixBytes + text.size()) % alignment, ' ').push_back('\n');
  return magic.str() +
         std::string{1, 0, static_cast<char>(text.size() % 256),
                     static_cast<char>(text.size() / 256)} +
         text;
}

} // namespace kernelfuse::tools
