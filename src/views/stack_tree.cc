#include "views/stack_tree.h"

#include <algorithm>
#include <array>
#include <map>

#include "views/status_view.h"

namespace rankrun::views {
namespace {

// A call, and the ranks that reached it by the same calls.
struct StackNode {
  wire::Frame frame;
  IdSet ranks;
  std::vector<StackNode> children;
};

// "comm_dup" or "comm_dup_f08" as the standard spells it: MPI_Comm_dup.
std::string standard_name(std::string_view stem) {
  for (const std::string_view suffix : {"_", "_", "_f08ts", "_f08", "_f"}) {
    if (stem.ends_with(suffix)) stem.remove_suffix(suffix.size());
  }
  std::string name = lowercase(stem);
  if (!name.empty() && name[0] >= 'a' && name[0] <= 'z') name[0] = static_cast<char>(name[0] - 'a' + 'A');
  return "MPI_" + name;
}

// The name that the user called, if `function` is an entry to the library.
std::optional<std::string> library_entry(std::string_view function) {
  constexpr auto kEntries = std::to_array<std::string_view>({"MPI_*", "shmem_*"});
  constexpr auto kProfilingEntries = std::to_array<std::string_view>({"PMPI_*", "pshmem_*"});
  // Open MPI's entries jump to these, and so leave no frame of their own.
  if (function == "ompi_mpi_finalize") return "MPI_Finalize";
  if (function == "oshmem_shmem_finalize") return "shmem_finalize";
  // Fortran's. A plain mpi_* may well be the user's own routine.
  if (matches("pmpi_*", function) || matches("ompi_*_f", function))
    return standard_name(function.substr(function.find('_') + 1));
  if (matches_any(kProfilingEntries, function)) return std::string(function.substr(1));
  if (matches_any(kEntries, function)) return std::string(function);
  return std::nullopt;
}

// Without the frames before main, and those inside the first call to the library.
std::vector<wire::Frame> trimmed(std::vector<wire::Frame> stack) {
  if (const auto main = std::ranges::find(stack, "main", &wire::Frame::function); main != stack.end())
    stack.erase(stack.begin(), main);
  // A stripped program has no main by name. It comes two frames after this one, or one before glibc 2.34.
  if (auto start = std::ranges::find(stack, "__libc_start_main", &wire::Frame::function);
      start != stack.end()) {
    ++start;
    if (start != stack.end() && matches("*libc*", start->function)) ++start;
    if (start != stack.end()) stack.erase(stack.begin(), start);
  }
  for (size_t i = 0; i < stack.size(); ++i) {
    const auto entry = library_entry(stack[i].function);
    if (!entry) continue;
    stack[i] = {*entry};
    stack.resize(i + 1);
  }
  return stack;
}

void sort_by_size(StackNode& node) {
  std::ranges::sort(node.children, {}, [](const StackNode& child) {
    return std::pair(-static_cast<int64_t>(child.ranks.size()), child.ranks.first());
  });
  for (StackNode& child : node.children) sort_by_size(child);
}

StackNode merged(const wire::JobView& job, bool whole) {
  StackNode root;
  for (const wire::RankView& rank : job.ranks) {
    StackNode* node = &root;
    for (const wire::Frame& frame : whole ? rank.stack : trimmed(rank.stack)) {
      auto child = std::ranges::find(node->children, frame, &StackNode::frame);
      if (child == node->children.end()) child = node->children.insert(child, StackNode{frame});
      node = &*child;
      node->ranks.add(rank.rank);
    }
  }
  sort_by_size(root);
  return root;
}

// The ranks that have no stack, by the reason.
std::map<std::string, IdSet> problems_of(const wire::JobView& job) {
  std::map<std::string, IdSet> problems;
  for (const wire::RankView& rank : job.ranks) {
    if (rank.stack.empty()) problems[rank.stack_problem].add(rank.rank);
  }
  return problems;
}

std::string hosts_of(const IdSet& ranks, const wire::JobView& job, const job::HostNames& names) {
  IdSet hosts;
  for (const wire::RankView& rank : job.ranks) {
    if (ranks.contains(rank.rank)) hosts.add(rank.host);
  }
  return names.fold(hosts);
}

std::string who_text(const IdSet& ranks, const wire::JobView& job, const job::HostNames& names) {
  const std::string hosts = hosts_of(ranks, job, names);
  return ranks.size() == 1 ? format("rank {} on {}", ranks.text(), hosts)
                           : format("{} ranks ({}) on {}", ranks.size(), ranks.text(), hosts);
}

// Frames that the same ranks share stand in one column; the tree indents only where ranks part.
void append_branches(const StackNode& parent, const std::string& indent, const wire::JobView& job,
                     const job::HostNames& names, std::string& text) {
  for (const StackNode& branch : parent.children) {
    text += format("{}{}:\n", indent, who_text(branch.ranks, job, names));
    const StackNode* node = &branch;
    for (;; node = &node->children.front()) {
      const wire::Frame& frame = node->frame;
      text +=
          format("{}  {}{}\n", indent, printable(frame.function),
                 frame.file.empty() ? "" : format(" at {}:{}", printable(base_name(frame.file)), frame.line));
      if (node->children.size() != 1 || node->children.front().ranks != node->ranks) break;
    }
    append_branches(*node, indent + "    ", job, names, text);
  }
}

Json children_json(const StackNode& parent) {
  Json::Array children;
  for (const StackNode& node : parent.children) {
    const bool has_source = !node.frame.file.empty();
    children.emplace_back(Json::Object{{"function", node.frame.function},
                                       {"file", has_source ? Json(node.frame.file) : Json()},
                                       {"line", has_source ? Json(node.frame.line) : Json()},
                                       {"ranks", node.ranks.text()},
                                       {"count", node.ranks.size()},
                                       {"children", children_json(node)}});
  }
  return children;
}

}  // namespace

std::string stacks_text(const wire::JobView& job, bool whole) {
  const job::HostNames names = names_in(job);
  std::string text;
  append_branches(merged(job, whole), "", job, names, text);
  for (const auto& [problem, ranks] : problems_of(job))
    text += format("{}: no stack: {}\n", who_text(ranks, job, names), problem);
  if (!job.unanswered.empty()) text += format("no answer from {}\n", names.fold(job.unanswered));
  return text;
}

Json stacks_json(const wire::JobView& job, bool whole) {
  const job::HostNames names = names_in(job);
  Json::Array problems;
  for (const auto& [problem, ranks] : problems_of(job)) {
    problems.emplace_back(
        Json::Object{{"ranks", ranks.text()}, {"hosts", hosts_of(ranks, job, names)}, {"reason", problem}});
  }
  return Json::Object{{"job", job.id},
                      {"stacks", children_json(merged(job, whole))},
                      {"missing", std::move(problems)},
                      {"unanswered_hosts", names.fold(job.unanswered)}};
}

}  // namespace rankrun::views
