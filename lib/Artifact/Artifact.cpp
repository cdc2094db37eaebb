// An artifact is a header, with a version and a checksum, and then one FlatBuffer.

#include "kernelfuse/Artifact/Artifact.h"

#include "kernelfuse/Artifact/Soundness.h"
#include "kernelfuse/Support/Capability.h"

#include <algorithm>
#include <cstring>

namespace kernelfuse {

using namespace format;

static constexpr std::string_view magic{"\x89KFUSE\r\n", 8};
static constexpr uint64_t currentVersion = 2;

namespace {
/// Follows the magic. Little-endian.
struct Header {
  uint64_t version, bytes, checksum;
};
} // namespace

/// 64-bit FNV-1a.
static uint64_t getChecksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : bytes)
    hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

bool looksLikeArtifact(std::string_view bytes) { return bytes.starts_with(magic.substr(0, 4)); }

std::string seal(std::string_view body, uint64_t version) {
  Header header{version, body.size(), getChecksum(body)};
  return std::string(magic)
      .append(reinterpret_cast<const char *>(&header), sizeof header)
      .append(body);
}

template <typename Object>
static std::string write(const Object &object, uint64_t version) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Object::TableType::Pack(builder, &object));
  return seal({reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()},
              version);
}

template <typename... Parts>
static Status refuse(std::string_view name, const Parts &...cause) {
  return makeError(StatusCode::BadArtifact, "artifact '", name, "' ", cause...,
                   "; compile it again");
}

// FlatBuffers verifies that a vector's length is aligned, but not its elements of 8 bytes.

template <typename Element>
static bool isAligned(const flatbuffers::Vector<Element> *vector) {
  return !vector || reinterpret_cast<uintptr_t>(vector->Data()) % alignof(int64_t) == 0 ||
         vector->size() == 0;
}

static bool isAligned(const Operand *operand) { return isAligned(operand->shape()); }
static bool isAligned(const Target *target);

template <typename Table>
static bool areAligned(const flatbuffers::Vector<flatbuffers::Offset<Table>> *tables) {
  for (flatbuffers::uoffset_t i = 0; tables && i < tables->size(); ++i)
    if (!isAligned(tables->Get(i)))
      return false;
  return true;
}

static bool isAligned(const Target *target) {
  const Plan *plan = target->plan();
  return !plan ||
         (isAligned(plan->nodes()) && areAligned(plan->arguments()) && areAligned(plan->results()));
}

static bool isAligned(const Artifact *artifact) { return areAligned(artifact->targets()); }

template <typename Object>
static Result<std::unique_ptr<Object>> read(std::string_view bytes, std::string_view name) {
  Header header{};
  if (!magic.starts_with(bytes.substr(0, magic.size())))
    return refuse(name, "does not start as an artifact does");
  if (bytes.size() < magic.size() + sizeof header)
    return refuse(name, "is cut short");
  std::memcpy(&header, bytes.data() + magic.size(), sizeof header);
  if (header.version == 0 || header.version > currentVersion)
    return makeError(StatusCode::BadArtifact, "artifact '", name, "' has format version ",
                     header.version, ", and this runtime reads up to version ", currentVersion,
                     "; use a newer Kernelfuse, or compile it again");
  std::string_view body = bytes.substr(magic.size() + sizeof header);
  if (body.size() < header.bytes)
    return refuse(name, "is cut short");
  if (body.size() != header.bytes || body.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      getChecksum(body) != header.checksum)
    return refuse(name, "is damaged: its checksum does not match");

  // A copy, as the tables need their alignment.
  std::vector<uint8_t> aligned(body.begin(), body.end());
  flatbuffers::Verifier verifier(aligned.data(), aligned.size(), /*_max_depth=*/64, aligned.size());
  using Table = typename Object::TableType;
  if (!verifier.VerifyBuffer<Table>(nullptr) ||
      !isAligned(flatbuffers::GetRoot<Table>(aligned.data())))
    return refuse(name, "is damaged: its tables are malformed");
  return std::unique_ptr<Object>(flatbuffers::GetRoot<Table>(aligned.data())->UnPack());
}

size_t countCallersResults(const PlanT &plan) {
  return std::ranges::count_if(plan.results, [](const auto &result) { return !result->assertion; });
}

/// In the oldest version that can hold it, so that older runtimes run what they can.
std::string writeArtifact(const ArtifactT &artifact) {
  bool asserts = std::ranges::any_of(artifact.targets, [](const auto &target) {
    return target->plan && countCallersResults(*target->plan) < target->plan->results.size();
  });
  return write(artifact, asserts ? 2 : 1);
}

Result<std::shared_ptr<const ArtifactT>> readArtifact(std::string_view bytes,
                                                      std::string_view name) {
  KERNELFUSE_LET(artifact, read<ArtifactT>(bytes, name));
  bool sound = !artifact->targets.empty();
  int older = 0;
  for (const auto &target : artifact->targets) {
    int capability = parseCapability(target->architecture);
    sound = sound && std::exchange(older, capability) < capability && target->plan &&
            isSound(*target->plan) && target->images.size() == target->plan->kernels.size() &&
            haveSameSignature(*target->plan, *artifact->targets.front()->plan);
  }
  if (!sound)
    return refuse(name, "is damaged: its plan is inconsistent");
  return std::shared_ptr<const ArtifactT>(std::move(artifact));
}

std::string writePart(const TargetT &part) { return write(part, currentVersion); }

std::unique_ptr<TargetT> readPart(std::string_view bytes) {
  Result<std::unique_ptr<TargetT>> part = read<TargetT>(bytes, {});
  return part.ok() && (!(*part)->plan || isSound(*(*part)->plan)) ? std::move(*part) : nullptr;
}

} // namespace kernelfuse
