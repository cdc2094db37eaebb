// An artifact is a header, with a version and a checksum, and then one FlatBuffer.

#include "kernelfuse/Artifact/Artifact.h"

#include "kernelfuse/Support/Capability.h"
#include "kernelfuse/Support/Limits.h"

#include <algorithm>
#include <array>

#include <cstring>

namespace kernelfuse {

using namespace format;

static constexpr std::string_view magic{"\x89KFUSE\r\n", 8};
static constexpr uint64_t currentVersion = 1;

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

static bool allBelow(const std::vector<uint32_t> &indices, size_t limit) {
  return std::ranges::all_of(indices, [&](uint32_t index) { return index < limit; });
}

static bool isSound(const Node &node, size_t position, const PlanT &plan) {
  size_t arguments = plan.arguments.size();
  if (node.opcode() == Opcode::Constant || node.opcode() == Opcode::Member)
    return true;
  if (node.opcode() == Opcode::Allocation)
    return node.a() < plan.allocations.size();
  if (node.opcode() < Opcode::Allocation) {
    if (node.a() >= arguments + plan.results.size())
      return false;
    const OperandT &operand =
        node.a() < arguments ? *plan.arguments[node.a()] : *plan.results[node.a() - arguments];
    if (node.opcode() == Opcode::Scalar)
      return node.a() < arguments && operand.scalar;
    return node.opcode() == Opcode::Address || node.b() < operand.shape.size();
  }
  if (node.opcode() <= Opcode::ZeroExtend && (node.immediate() < 1 || node.immediate() > 64))
    return false;
  return node.opcode() <= Opcode::MAX && std::max({node.a(), node.b(), node.c()}) < position;
}

static bool isSound(const LaunchT &launch, const StepT &step, const PlanT &plan) {
  if (launch.kernel >= plan.kernels.size())
    return false;
  const KernelT &kernel = *plan.kernels[launch.kernel];
  size_t nodes = plan.nodes.size();
  return launch.grid < nodes && std::max(kernel.table_members, 1U) == step.members &&
         launch.values.size() + (kernel.table_members > 0) == kernel.parameters.size() &&
         allBelow(launch.values, nodes) && allBelow(launch.row, nodes) &&
         allBelow(launch.allocations, plan.allocations.size());
}

static bool isSound(const StepT &step, const PlanT &plan) {
  size_t nodes = plan.nodes.size(), allocations = plan.allocations.size();
  if (step.members == 0 || step.members > maxOperations || step.end_node > nodes)
    return false;
  bool sound = allBelow(step.member_values, nodes) && allBelow(step.allocations, allocations);
  for (uint32_t i = step.first_node; i < step.end_node; ++i)
    sound &= plan.nodes[i].opcode() != Opcode::Member ||
             plan.nodes[i].a() < step.member_values.size() / step.members;
  for (const auto &variant : step.variants) {
    sound &= variant->guard < nodes && allBelow(variant->member_allocations, allocations);
    for (const auto &launch : variant->launches)
      sound &= isSound(*launch, step, plan);
  }
  return sound;
}

/// Whether every index in the plan is in range.
static bool isSound(const PlanT &plan) {
  size_t nodes = plan.nodes.size();
  bool sound = true;
  for (size_t i = 0; i < nodes; ++i)
    sound &= isSound(plan.nodes[i], i, plan);
  for (const auto &argument : plan.arguments)
    sound &= argument->type <= ElementType::MAX && (!argument->scalar || argument->shape.empty());
  for (const auto &result : plan.results)
    sound &= result->type <= ElementType::MAX && result->sizes.size() == result->shape.size() &&
             allBelow(result->sizes, nodes);
  for (const auto &check : plan.checks)
    sound &= check->condition < nodes && allBelow(check->values, nodes);
  for (const auto &allocation : plan.allocations)
    sound &= allocation->bytes < nodes;
  for (const auto &step : plan.steps)
    sound &= isSound(*step, plan);
  return sound;
}

bool looksLikeArtifact(std::string_view bytes) { return bytes.starts_with(magic.substr(0, 4)); }

std::string writeArtifact(const ArtifactT &artifact) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Artifact::Pack(builder, &artifact));
  std::string_view body(reinterpret_cast<const char *>(builder.GetBufferPointer()),
                        builder.GetSize());
  Header header{currentVersion, body.size(), getChecksum(body)};
  return std::string(magic)
      .append(reinterpret_cast<const char *>(&header), sizeof header)
      .append(body);
}

Result<std::shared_ptr<const ArtifactT>> readArtifact(std::string_view bytes,
                                                      std::string_view name) {
  auto refuse = [&](const auto &...cause) {
    return invalidInput("artifact '", name, "' ", cause..., "; compile it again");
  };
  Header header{};
  if (bytes.size() < magic.size() + sizeof header)
    return refuse("is cut short");
  if (!bytes.starts_with(magic))
    return refuse("does not start as an artifact does");
  std::memcpy(&header, bytes.data() + magic.size(), sizeof header);
  if (header.version != currentVersion)
    return refuse("has format version ", header.version, ", and this runtime reads version ",
                  currentVersion);
  std::string_view body = bytes.substr(magic.size() + sizeof header);
  if (body.size() < header.bytes)
    return refuse("is cut short");
  if (body.size() != header.bytes || body.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      getChecksum(body) != header.checksum)
    return refuse("is damaged: its checksum does not match");

  // A copy, as the tables need their alignment.
  std::vector<uint8_t> aligned(body.begin(), body.end());
  flatbuffers::Verifier verifier(aligned.data(), aligned.size(), /*_max_depth=*/64, aligned.size());
  if (!VerifyArtifactBuffer(verifier))
    return refuse("is damaged: its tables are malformed");
  std::shared_ptr<const ArtifactT> artifact = UnPackArtifact(aligned.data());
  if (!artifact->plan || !artifact->source || !isSound(*artifact->plan) ||
      artifact->images.size() != artifact->plan->kernels.size() || getCapability(*artifact) == 0)
    return refuse("is damaged: its plan is inconsistent");
  return artifact;
}

int getCapability(const ArtifactT &artifact) { return parseCapability(artifact.architecture); }

} // namespace kernelfuse
