#include "os/tcp_table.h"

#include <gtest/gtest.h>

namespace rankrun::os {
namespace {

constexpr std::string_view kTable =
    "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
    "   0: 0100007F:0016 0100007F:0050 01 00000000:00000000 00:00000000 00000000  1000        0 4711 1\n"
    "   1: 0100007F:0050 0100007F:0016 01 00000010:00000000 01:00000014 00000003     7        0 4712 1\n"
    "   2: 0100007F:0051 0100007F:0016 01 00000000:00000000 00:00000000 00000000     0        0 0 1\n"
    "   3: 00000000000000000000000001000000:0016 00000000000000000000000001000000:0050 06 0:0 0:0 00000000 9 "
    "0 5\n"
    "   4: 0100007F:0052 0100007F:0016 01 00000000:00000000";

std::optional<TcpSocket> look_up(std::string_view address, uint16_t local, uint16_t remote) {
  return find_in_tcp_table(kTable, Endpoint::from_address(address, local).value(),
                           Endpoint::from_address(address, remote).value());
}

TEST(TcpTable, TellsTheTwoEndsOfAConnectionApart) {
  const TcpSocket server = look_up("127.0.0.1", 22, 80).value();
  EXPECT_TRUE(server.owner == 1000 && server.is_established && !server.is_retransmitting);
  const TcpSocket client = look_up("127.0.0.1", 80, 22).value();
  EXPECT_TRUE(client.owner == 7 && client.is_retransmitting);
}

TEST(TcpTable, AnOrphanedOrClosingSocketIsNotEstablished) {
  EXPECT_FALSE(look_up("127.0.0.1", 81, 22).value().is_established);
  EXPECT_FALSE(look_up("::1", 22, 80).value().is_established);
}

TEST(TcpTable, AMissingOrCutLineGivesNothing) {
  EXPECT_FALSE(look_up("127.0.0.1", 22, 81) || look_up("127.0.0.1", 82, 22));
}

}  // namespace
}  // namespace rankrun::os
