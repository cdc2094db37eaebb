// Reads and writes artifacts. Artifact.fbs defines what they hold.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"
#include "kernelfuse/Support/Status.h"

#include <string_view>

namespace kernelfuse {

/// Whether the bytes start as an artifact does.
bool looksLikeArtifact(std::string_view bytes);

std::string writeArtifact(const format::ArtifactT &artifact);

/// `name` is for messages. The plan that comes back is safe to evaluate.
Result<std::shared_ptr<const format::ArtifactT>> readArtifact(std::string_view bytes,
                                                              std::string_view name);

/// The compute capability of the artifact's kernels, as in 90.
int getCapability(const format::ArtifactT &artifact);

} // namespace kernelfuse
