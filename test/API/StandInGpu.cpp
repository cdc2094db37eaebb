// What the harness needs of the stand-in driver. Every test must keep its rules, and leave nothing.

#include "Harness.h"
#include "StandIn/StandIn.h"

namespace kernelfuse::testing {

bool isRealGpu() { return false; }

std::shared_ptr<void> createStream() { return standin::createStream(); }

int64_t getUsedGpuBytes() { return standin::getUsedBytes(); }

void announce(const std::string &source, const char *tuning) { standin::teach(source, tuning); }

namespace {
struct Auditor : ::testing::EmptyTestEventListener {
  void OnTestEnd(const ::testing::TestInfo &) override {
    EXPECT_THAT(standin::takeViolations(), ::testing::IsEmpty());
    std::vector<std::string> live = standin::getLiveHandles();
    EXPECT_EQ(live, std::exchange(leakedBefore, live));
    standin::configure({});
  }
  std::vector<std::string> leakedBefore;
};
const bool isAudited = (::testing::UnitTest::GetInstance()->listeners().Append(new Auditor), true);
} // namespace

} // namespace kernelfuse::testing
