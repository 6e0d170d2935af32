#include "os/files.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "os/fd.h"

namespace rankrun::os {
namespace {

std::string read_or_refusal(const std::string& path, Duration patience) {
  const auto contents = read_file_within(path, 4, patience);
  return contents ? *contents : contents.error().message;
}

TEST(Files, APipeIsReadUpToTheLimitAndMustEnd) {
  const auto outcome = [](std::string_view written, bool is_closed) {
    Pipe pipe = make_pipe().value();
    write_all(pipe.write.get(), written);
    if (is_closed) pipe.write.close();
    return read_or_refusal(format("/dev/fd/{}", pipe.read.get()), Duration(is_closed ? 60'000 : 10));
  };
  EXPECT_EQ(outcome("", true), "");
  EXPECT_EQ(outcome("1234", true), "1234");
  EXPECT_THAT(outcome("12345", true), testing::HasSubstr("larger than the limit of 4 bytes"));
  EXPECT_THAT(outcome("12", false), testing::HasSubstr("did not come to an end within 0.01 s"));
}

TEST(Files, ANamedPipeWithoutAWriterIsNotAnEmptyFile) {
  const std::string path = format("{}rankrun-pipe-{}", testing::TempDir(), getpid());
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(read_or_refusal(path, Duration(10)), testing::HasSubstr("did not come to an end"));
  unlink(path.c_str());
}

}  // namespace
}  // namespace rankrun::os
