// Whether a plan from a file is safe to evaluate.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"

namespace kernelfuse {

/// Whether every index in the plan is in range.
bool isSound(const format::PlanT &plan);

bool haveSameSignature(const format::PlanT &one, const format::PlanT &other);

} // namespace kernelfuse
