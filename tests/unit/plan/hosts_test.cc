#include "plan/hosts.h"

#include <gmock/gmock.h>

#include "base/text.h"

namespace rankrun::plan {
namespace {

// "user@name*slots ...", or the error.
std::string read_host_file(std::string_view contents) {
  HostTable table;
  if (const auto added = table.add_file(contents, "hosts"); !added) return added.error().message;
  std::vector<std::string> found;
  for (const Host& host : table.hosts())
    found.push_back(format("{}{}{}*{}", host.user, host.user.empty() ? "" : "@", host.name, host.slots));
  return join(found, " ");
}

TEST(Hosts, FormsMixAndRepeatsAddUp) {
  EXPECT_EQ(read_host_file(
                "a,b:2 c slots=3 max_slots=9\nme@n[01-02]:4\na # again\n10.0.0.1:2\n::1\n[fe80::1%eth0]:5"),
            "a*2 b*2 c*3 me@n01*4 me@n02*4 10.0.0.1*2 ::1*1 fe80::1%eth0*5");
}

TEST(Hosts, AFileReadsTheSameHoweverItWasSaved) {
  for (const char* file : {"a:2\nb:4\n", "a:2\r\nb:4", "a:2\rb:4\r", "\xEF\xBB\xBF# ours\n\na:2\n\n\tb:4  \n",
                           "a\tslots=2\nb SLOTS = 4", "a : 2,\nb\xC2\xA0slots=4#big"})
    EXPECT_EQ(read_host_file(file), "a*2 b*4") << file;
}

TEST(Hosts, OnlyHydrasListsGiveAHostItsOwnBinding) {
  HostTable table;
  table.allow_hydras_forms();
  ASSERT_TRUE(table.add_file("a:2\tBINDING = user:3,1 user=me\r\nb,c binding=core:2 # d\r\n", "hosts"));
  std::vector<std::string> bindings;
  for (const Host& host : table.hosts()) bindings.push_back(host.name + "=" + host.binding);
  EXPECT_THAT(bindings, testing::ElementsAre("a=user:3,1", "b=", "c=core:2"));
  EXPECT_FALSE(table.add_list("c binding=socket"));
  EXPECT_THAT(read_host_file("a binding=core"), testing::HasSubstr("read only by mpiexec"));
}

TEST(Hosts, ANumberIsNotAHostHoweverItIsWritten) {
  for (const char* line : {"4", "[2-4] slots=8", "me@1[0-1]", "99999999999999999999999"})
    EXPECT_THAT(read_host_file(line), testing::HasSubstr("is a number, not a host")) << line;
}

TEST(Hosts, AnErrorNamesTheFileAndLine) {
  for (const char* line :
       {"b:0", "b:x", "b:", "b:99999999999", "b:2 slots=2", "b 4", "slots=2", "b colour=red",
        "-oProxyCommand=x", "-x@b", "@b", "me@", "b;c", "$(b)", "n[1-", "you@a", "a:16777216"})
    EXPECT_THAT(read_host_file(format("me@a\r\n\r\n{}\r\n", line)), testing::StartsWith("hosts:3: ")) << line;
  EXPECT_EQ(read_host_file("# nothing\n"), "hosts: no host is listed");
  EXPECT_EQ(read_host_file("\xFF\xFEn"), "hosts: the file is in UTF-16");
}

}  // namespace
}  // namespace rankrun::plan
