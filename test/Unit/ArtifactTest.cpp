// Artifacts that are cut short, damaged or inconsistent are refused.

#include "kernelfuse/Artifact/Artifact.h"
#include "Harness.h"
#include "kernelfuse/Compiler/Program.h"

namespace kernelfuse::testing {
namespace {

const std::string &getArtifact() {
  static const std::string bytes =
      take(take(Program::compile({"sum.mlir", sumProgram}, {.tuning = tinyTiles}))
               .emit(OutputKind::Artifact));
  return bytes;
}

Status read(std::string_view bytes) { return readArtifact(bytes, "sum.kfa").getStatus(); }

TEST(Artifact, ReadsBackWhatWasWritten) {
  EXPECT_EQ(writeArtifact(*take(readArtifact(getArtifact(), "sum.kfa"))), getArtifact());
}

TEST(Artifact, AnyCutOrFlippedByteIsRefused) {
  const std::string &bytes = getArtifact();
  for (size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 997) {
    EXPECT_TRUE(mentions(read(bytes.substr(0, at)), "artifact 'sum.kfa' is cut short"));
    std::string damaged = bytes;
    damaged[at] ^= 0x10;
    EXPECT_TRUE(mentions(read(damaged), "compile it again")) << at;
  }
}

TEST(Artifact, LaterVersionIsRefused) {
  std::string later = getArtifact();
  later[8] = 3;
  EXPECT_TRUE(
      mentions(read(later), "has format version 3, and this runtime reads up to version 2"));
}

TEST(Artifact, IndexOutOfRangeIsRefusedDespiteItsChecksum) {
  auto artifact =
      std::const_pointer_cast<format::ArtifactT>(take(readArtifact(getArtifact(), "sum.kfa")));
  artifact->targets[0]->plan->dispatches[0]->variants[0]->guard =
      artifact->targets[0]->plan->nodes.size();
  EXPECT_TRUE(mentions(read(writeArtifact(*artifact)), "its plan is inconsistent"));
}

TEST(Artifact, BatchThatDisagreesWithItsMembersIsRefused) {
  std::string bytes =
      take(take(Program::compile({"sums.mlir", twoSumsProgram}, {.tuning = tinyTiles}))
               .emit(OutputKind::Artifact));
  using Damage = void (*)(format::DispatchT &);
  for (Damage damage : std::initializer_list<Damage>{
           [](format::DispatchT &dispatch) { dispatch.members = 0; },
           [](format::DispatchT &dispatch) { dispatch.members = 1; },
           [](format::DispatchT &dispatch) { dispatch.member_values.pop_back(); },
           [](format::DispatchT &dispatch) { dispatch.end_node = 1 << 30; },
           [](format::DispatchT &dispatch) { dispatch.after = {0}; }}) {
    auto artifact =
        std::const_pointer_cast<format::ArtifactT>(take(readArtifact(bytes, "sum.kfa")));
    damage(*artifact->targets[0]->plan->dispatches[0]);
    EXPECT_TRUE(mentions(read(writeArtifact(*artifact)), "its plan is inconsistent"));
  }
}

} // namespace
} // namespace kernelfuse::testing
