// kernel-shrink-artifact: copies an artifact from standard input without its code, so that a
// fuzzer's mutations land in the plan.

#include "kernelfuse/Artifact/Artifact.h"

#include <iostream>

using namespace kernelfuse;

int main() {
  auto read = readArtifact(std::string(std::istreambuf_iterator(std::cin), {}), "<stdin>");
  if (!read.ok())
    return 1;
  for (const auto &target : (*read)->targets)
    for (const auto &image : target->images)
      *image = {};
  std::cout << writeArtifact(**read);
}
