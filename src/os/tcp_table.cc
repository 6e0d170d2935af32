#include "os/tcp_table.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/text.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

// Zeros if it is not there.
tcp_info info_among(std::string_view attributes) {
  tcp_info info{};
  nlattr header{};
  while (attributes.copy(reinterpret_cast<char*>(&header), sizeof header) == sizeof header &&
         header.nla_len >= sizeof header) {
    if (header.nla_type == INET_DIAG_INFO)
      attributes.substr(sizeof header, header.nla_len - sizeof header)
          .copy(reinterpret_cast<char*>(&info), sizeof info);
    attributes.remove_prefix(std::min<size_t>(NLA_ALIGN(header.nla_len), attributes.size()));
  }
  return info;
}

std::optional<TcpSocket> ask_kernel(const Endpoint& local, const Endpoint& remote) {
  const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {
      .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST};
  request.body = {.sdiag_family = static_cast<uint8_t>(local.family()),
                  .sdiag_protocol = IPPROTO_TCP,
                  .idiag_ext = 1U << (INET_DIAG_INFO - 1),
                  .idiag_states = ~0U};
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(local.port());
  id.idiag_dport = htons(remote.port());
  local.address_bytes().copy(reinterpret_cast<char*>(id.idiag_src), sizeof id.idiag_src);
  remote.address_bytes().copy(reinterpret_cast<char*>(id.idiag_dst), sizeof id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
    std::array<char, 1024> attributes;
  } reply{};
  if (!netlink || send(netlink.get(), &request, sizeof request, 0) < 0 ||
      recv(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT) <
          static_cast<ssize_t>(NLMSG_LENGTH(sizeof reply.body)) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  const tcp_info info = info_among({reply.attributes.data(), reply.attributes.size()});
  return TcpSocket{
      reply.body.idiag_uid, reply.body.idiag_state == TCP_ESTABLISHED && reply.body.idiag_inode != 0,
      reply.body.idiag_retrans != 0, Duration(info.tcpi_unacked != 0 ? info.tcpi_last_ack_recv : 0)};
}

// As the table prints it: each 32-bit word of the address in this machine's byte order, then the port.
std::string table_spelling(const Endpoint& endpoint) {
  std::string text;
  for (std::string_view bytes = endpoint.address_bytes(); !bytes.empty(); bytes.remove_prefix(4)) {
    uint32_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
    text += format("{:08X}", word);
  }
  return format("{}:{:04X}", text, endpoint.port());
}

bool holds_connection(pid_t pid, bool must_be_sound) {
  std::set<uint64_t> inodes;
  const std::string folder = format("/proc/{}/fd", pid);
  for (const std::string& name : list_directory(folder)) {
    const auto status = file_status(resolve_path(folder, name));
    if (status && S_ISSOCK(status->st_mode)) inodes.insert(status->st_ino);
  }
  const std::string tables = read_system_file("/proc/net/tcp") + read_system_file("/proc/net/tcp6");
  return std::ranges::any_of(split(tables, '\n'), [&](std::string_view line) {
    const auto fields = words(line);  // number local remote state queues timer retransmits uid probes inode
    return fields.size() > 9 && fields[3] == "01" && (!must_be_sound || fields[6] == "00000000") &&
           inodes.contains(parse_integer<uint64_t>(fields[9]).value_or(0));
  });
}

}  // namespace

std::optional<TcpSocket> find_in_tcp_table(std::string_view table, const Endpoint& local,
                                           const Endpoint& remote) {
  const size_t start = table.find(format(" {} {} ", table_spelling(local), table_spelling(remote)));
  if (start == std::string_view::npos) return std::nullopt;
  // local remote state queues timer retransmits uid probes inode
  const auto fields = words(table.substr(start, table.find('\n', start) - start));
  const auto owner = fields.size() > 8 ? parse_integer<uid_t>(fields[6]) : std::nullopt;
  if (!owner) return std::nullopt;
  return TcpSocket{*owner, fields[2] == "01" && fields[8] != "0", fields[5] != "00000000"};
}

std::optional<TcpSocket> find_tcp_socket(const Endpoint& local, const Endpoint& remote) {
  if (const auto found = ask_kernel(local, remote)) return found;
  return find_in_tcp_table(read_system_file(local.family() == AF_INET ? "/proc/net/tcp" : "/proc/net/tcp6"),
                           local, remote);
}

bool has_tcp_connection(pid_t pid) { return holds_connection(pid, false); }

bool has_sound_tcp_connection(pid_t pid) { return holds_connection(pid, true); }

bool is_from_own_user(int socket) {
  const auto ours = Endpoint::local_end_of(socket);
  const auto theirs = Endpoint::remote_end_of(socket);
  const auto peer = ours && theirs ? find_tcp_socket(*theirs, *ours) : std::nullopt;
  return peer && peer->is_established && peer->owner == geteuid();
}

}  // namespace rankrun::os
