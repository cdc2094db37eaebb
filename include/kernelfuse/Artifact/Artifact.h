// Reads and writes artifacts. Artifact.fbs defines what they hold.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"
#include "kernelfuse/Support/Status.h"

#include <string_view>

namespace kernelfuse {

/// Whether the bytes start as an artifact does.
bool looksLikeArtifact(std::string_view bytes);

/// The results that are not flags of assertions.
size_t countCallersResults(const format::PlanT &plan);

std::string writeArtifact(const format::ArtifactT &artifact);

/// `name` is for messages. The plans that come back are safe to evaluate.
Result<std::shared_ptr<const format::ArtifactT>> readArtifact(std::string_view bytes,
                                                              std::string_view name);

/// Puts the header, with its version and checksum, before a FlatBuffer.
std::string seal(std::string_view body, uint64_t version = 1);

/// A part of an artifact on its own, as the cache keeps them. Reading gives null if it is damaged.
std::string writePart(const format::TargetT &part);
std::unique_ptr<format::TargetT> readPart(std::string_view bytes);

} // namespace kernelfuse
