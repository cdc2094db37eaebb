// Artifacts in another program's data, and assertions on a program's data.

#include "Harness.h"

#include <cstring>

namespace kernelfuse::testing {
namespace {

using Embedded = OnDevice;

int64_t addressOf(Values &values) { return reinterpret_cast<int64_t>(values.data()); }

TEST_P(Embedded, RunsOnStridedHostMemoryOfEachSize) {
  std::string artifact = compile(sumProgram).emit(KfOutputArtifact);
  KfEmbedded embedded{{"sum", artifact.data(), artifact.size()}, GetParam(), nullptr};
  for (int64_t size : {500, 0, 9000}) {
    Values in(2 * size, 1), out(size);
    for (int64_t i = 0; i < size; ++i)
      in[2 * i + 1] = -7;
    std::array<int64_t, 6> words{addressOf(in), size, 2, addressOf(out), -1, -1};
    ASSERT_EQ(kfEmbeddedInferResults(&embedded, words.data(), nullptr), KfOk);
    EXPECT_EQ(std::pair(words[4], words[5]), std::pair(size, int64_t{1}));
    ASSERT_EQ(kfEmbeddedRun(&embedded, words.data(), nullptr), KfOk);
    EXPECT_EQ(out, multiples(static_cast<int>(size)));
  }
  kfEmbeddedClose(&embedded);
  EXPECT_EQ(embedded.state, nullptr);
}

TEST_P(Embedded, RefusesWhatIsNoArtifact) {
  KfEmbedded embedded{{"sum", sumProgram, std::strlen(sumProgram)}, GetParam(), nullptr};
  std::array<int64_t, 6> words{};
  EXPECT_EQ(kfEmbeddedRun(&embedded, words.data(), nullptr), KfBadArtifact);
  kfEmbeddedClose(&embedded);
}

TEST_P(Embedded, ReportsAnAssertionAndRunsAgain) {
  std::string artifact = compile(R"(func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> {
  %y = linalg.map ins(%x : tensor<?xi32>) outs(%x : tensor<?xi32>) (%v: i32, %out: i32) {
    %zero = arith.constant 0 : i32
    %positive = arith.cmpi sgt, %v, %zero : i32
    cf.assert %positive, "not positive"
    %twice = arith.addi %v, %v : i32
    linalg.yield %twice : i32
  }
  return %y : tensor<?xi32>
})")
                             .emit(KfOutputArtifact);
  KfEmbedded embedded{{"f", artifact.data(), artifact.size()}, GetParam(), nullptr};
  Values in{1, 0}, out(2);
  std::array<int64_t, 6> words{addressOf(in), 2, 1, addressOf(out), 2, 1};
  KfDiagnostics *diagnostics = nullptr;
  ASSERT_NE(kfEmbeddedRun(&embedded, words.data(), &diagnostics), KfOk);
  EXPECT_THAT(kfDiagnosticsGetText(diagnostics), HasSubstr("not positive"));
  kfDiagnosticsDestroy(diagnostics);
  in[1] = 4;
  EXPECT_EQ(kfEmbeddedRun(&embedded, words.data(), nullptr), KfOk);
  EXPECT_EQ(out, (Values{2, 8}));
  kfEmbeddedClose(&embedded);
}

INSTANTIATE_TEST_SUITE_P(, Embedded,
                         onDevices({KfDeviceReference, KfDeviceCpu, KfDeviceSim, KfDeviceCuda}),
                         getDeviceName);

} // namespace
} // namespace kernelfuse::testing
