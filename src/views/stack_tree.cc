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
  size_t count = 0;  // of stacks, since a rank may have several threads here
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
  if (function == "ompi_mpi_abort") return "MPI_Abort";
  if (function == "oshmem_shmem_finalize") return "shmem_finalize";
  // Fortran's. A plain mpi_* may well be the user's own routine.
  if (matches("pmpi_*", function) || matches("ompi_*_f", function))
    return standard_name(function.substr(function.find('_') + 1));
  if (matches_any(kProfilingEntries, function)) return std::string(function.substr(1));
  if (matches_any(kEntries, function)) return std::string(function);
  return std::nullopt;
}

std::vector<Frame> from_main(std::vector<Frame> stack) {
  const auto is_main = [](const Frame& frame) {
    return frame.function == "main" && frame.kind != Frame::Kind::kPython;
  };
  if (const auto main = std::ranges::find_if(stack, is_main); main != stack.end())
    stack.erase(stack.begin(), main);
  // A stripped program has no main by name. It comes two frames after this one, or one before glibc 2.34.
  if (auto start = std::ranges::find(stack, "__libc_start_main", &Frame::function); start != stack.end()) {
    ++start;
    if (start != stack.end() && matches("*libc*", start->function)) ++start;
    if (start != stack.end()) stack.erase(stack.begin(), start);
  }
  std::erase_if(stack, [](const Frame& frame) { return frame.kind == Frame::Kind::kInterpreter; });
  return stack;
}

bool is_in_library(const std::vector<Frame>& stack) {
  return !stack.empty() && stack.back().kind == Frame::Kind::kNative && library_entry(stack.back().function);
}

// Without the frames before main, those of Python's interpreter, and those inside the first call to the
// library.
std::vector<Frame> trimmed(const std::vector<Frame>& whole) {
  std::vector<Frame> stack = from_main(whole);
  for (size_t i = 0; i < stack.size(); ++i) {
    const auto entry =
        stack[i].kind == Frame::Kind::kNative ? library_entry(stack[i].function) : std::nullopt;
    if (!entry) continue;
    stack[i] = {*entry};
    stack.resize(i + 1);
  }
  return stack;
}

// Where a rank is in the user's own terms: below a line of Python, a library that waits may go round and
// round.
std::vector<Frame> place_of(const wire::RankView& rank) {
  std::vector<Frame> stack = trimmed(rank.stack);
  const auto last = std::ranges::find(stack.rbegin(), stack.rend(), Frame::Kind::kPython, &Frame::kind);
  if (last != stack.rend() && !is_in_library(stack)) stack.erase(last.base(), stack.end());
  return stack;
}

// Those outside MPI while at least as many are in it; or else those that are not where most are.
IdSet odd_ranks(const wire::JobView& job) {
  std::map<std::vector<Frame>, IdSet> groups;
  IdSet all;
  IdSet outside;
  for (const wire::RankView& rank : job.ranks) {
    if (rank.stack.empty()) continue;
    std::vector<Frame> place = place_of(rank);
    all.add(rank.rank);
    if (!is_in_library(place)) outside.add(rank.rank);
    groups[std::move(place)].add(rank.rank);
  }
  if (!outside.empty() && outside.size() * 2 <= all.size()) return outside;
  for (const auto& [place, ranks] : groups) {
    if (ranks.size() * 2 <= all.size()) continue;
    all.remove(ranks);
    return all;
  }
  return {};
}

struct Movement {
  IdSet still;
  IdSet moved;
};

Movement movement_of(const wire::JobView& job, std::span<const wire::JobView> earlier) {
  std::map<Rank, std::vector<Frame>> places;
  Movement movement;
  for (const wire::RankView& rank : job.ranks) {
    if (rank.stack.empty()) continue;
    places[rank.rank] = place_of(rank);
    movement.still.add(rank.rank);
  }
  for (const wire::JobView& sample : earlier) {
    for (const wire::RankView& rank : sample.ranks) {
      if (!rank.stack.empty() && places.contains(rank.rank) && places[rank.rank] != place_of(rank))
        movement.moved.add(rank.rank);
    }
  }
  movement.still.remove(movement.moved);
  return movement;
}

IdSet stopped_ranks(const wire::JobView& job) {
  IdSet ranks;
  for (const wire::RankView& rank : job.ranks) {
    if (rank.is_stopped) ranks.add(rank.rank);
  }
  return ranks;
}

// A long C++ name without what is in its brackets. The JSON has it whole.
std::string short_function_name(std::string_view name) {
  constexpr size_t kLong = 80;
  std::string shortened;
  int depth = 0;
  for (const char c : name) {
    if (c == '>' || c == ')') --depth;
    if (depth == 0) shortened += c;
    if (c != '<' && c != '(') continue;
    if (depth == 0) shortened += "...";
    ++depth;
  }
  return name.size() > kLong && depth == 0 ? shortened : std::string(name);
}

std::string frame_text(const Frame& frame) {
  return printable(short_function_name(frame.function)) +
         (frame.file.empty() ? "" : format(" at {}:{}", printable(base_name(frame.file)), frame.line));
}

void sort_by_size(StackNode& node) {
  std::ranges::sort(node.children, {}, [](const StackNode& child) {
    return std::pair(-static_cast<int64_t>(child.ranks.size()), child.ranks.first());
  });
  for (StackNode& child : node.children) sort_by_size(child);
}

enum class Threads : uint8_t { kMain, kOthers, kOfChildren };

StackNode merged(const wire::JobView& job, bool whole, Threads threads = Threads::kMain) {
  StackNode root;
  const auto add = [&](Rank rank, const std::vector<Frame>& stack) {
    StackNode* node = &root;
    for (const Frame& frame : whole ? stack : trimmed(stack)) {
      auto child = std::ranges::find(node->children, frame, &StackNode::frame);
      if (child == node->children.end()) child = node->children.insert(child, StackNode{frame});
      node = &*child;
      node->ranks.add(rank);
      ++node->count;
    }
  };
  for (const wire::RankView& rank : job.ranks) {
    if (threads == Threads::kMain) add(rank.rank, rank.stack);
    for (const wire::SideStack& side : rank.side_stacks) {
      if (threads == (side.is_process ? Threads::kOfChildren : Threads::kOthers)) add(rank.rank, side.frames);
    }
  }
  sort_by_size(root);
  return root;
}

// By the reason: the ranks that have no stack, or else those whose stacks have no Python frames.
std::map<std::string, IdSet> problems_of(const wire::JobView& job, bool have_stacks = false) {
  std::map<std::string, IdSet> problems;
  for (const wire::RankView& rank : job.ranks) {
    if (have_stacks ? !rank.stack.empty() && !rank.stack_problem.empty() : rank.stack.empty())
      problems[rank.stack_problem].add(rank.rank);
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
    const std::string threads =
        branch.count > branch.ranks.size() ? format(", {} threads", branch.count) : "";
    text += format("{}{}{}:\n", indent, who_text(branch.ranks, job, names), threads);
    const StackNode* node = &branch;
    for (;; node = &node->children.front()) {
      text += format("{}  {}\n", indent, frame_text(node->frame));
      if (node->children.size() != 1 || node->children.front().count != node->count) break;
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
                                       {"count", node.count},
                                       {"python", node.frame.kind == Frame::Kind::kPython},
                                       {"children", children_json(node)}});
  }
  return children;
}

}  // namespace

std::string stacks_text(const wire::JobView& job, bool whole, std::span<const wire::JobView> earlier) {
  const job::HostNames names = names_in(job);
  std::string text;
  append_branches(merged(job, whole), "", job, names, text);
  for (const auto& [threads, heading] :
       {std::pair(Threads::kOthers, "other threads"), std::pair(Threads::kOfChildren, "child processes")}) {
    const StackNode root = merged(job, whole, threads);
    if (!root.children.empty()) text += format("{}:\n", heading);
    append_branches(root, "  ", job, names, text);
  }
  for (const auto& [problem, ranks] : problems_of(job))
    text += format("{}: no stack: {}\n", who_text(ranks, job, names), problem);
  for (const auto& [problem, ranks] : problems_of(job, true))
    text += format("{}: no Python frames: {}\n", who_text(ranks, job, names), problem);
  if (!job.unanswered.empty()) text += format("no answer from {}\n", names.fold(job.unanswered));

  const auto name_if_any = [&](std::string_view what, const IdSet& ranks) {
    if (!ranks.empty()) text += format("{}: {}\n", what, who_text(ranks, job, names));
  };
  name_if_any("stopped", stopped_ranks(job));
  if (!earlier.empty()) {
    const Movement movement = movement_of(job, earlier);
    name_if_any("moved", movement.moved);
    name_if_any(format("did not move in {} samples", earlier.size() + 1), movement.still);
  }
  const IdSet odd = odd_ranks(job);
  name_if_any(odd.size() == 1 ? "odd one out" : "odd ones out", odd);
  return text;
}

Json stacks_json(const wire::JobView& job, bool whole, std::span<const wire::JobView> earlier) {
  const job::HostNames names = names_in(job);
  const auto problems_json = [&](bool have_stacks) {
    Json::Array problems;
    for (const auto& [problem, ranks] : problems_of(job, have_stacks))
      problems.emplace_back(
          Json::Object{{"ranks", ranks.text()}, {"hosts", hosts_of(ranks, job, names)}, {"reason", problem}});
    return problems;
  };
  return Json::Object{{"job", job.id},
                      {"stacks", children_json(merged(job, whole))},
                      {"threads", children_json(merged(job, whole, Threads::kOthers))},
                      {"child_processes", children_json(merged(job, whole, Threads::kOfChildren))},
                      {"missing", problems_json(false)},
                      {"without_python", problems_json(true)},
                      {"unanswered_hosts", names.fold(job.unanswered)},
                      {"stopped", stopped_ranks(job).text()},
                      {"unmoved", earlier.empty() ? Json() : Json(movement_of(job, earlier).still.text())},
                      {"odd", odd_ranks(job).text()}};
}

std::string backtrace_text(std::vector<Frame> stack, bool has_exited) {
  constexpr size_t kMostShown = 40;
  stack = from_main(std::move(stack));
  const auto is_exit = [](const Frame& frame) {
    return frame.kind == Frame::Kind::kNative &&
           matches_any(std::array{"exit", "_exit", "_Exit"}, frame.function);
  };
  if (const auto exit = std::ranges::find_if(stack, is_exit); has_exited && exit != stack.end()) {
    if (exit == stack.begin()) return "";
    stack.erase(exit + 1, stack.end());
  }
  // A recursion that has overflowed its stack is one frame, hundreds of times.
  std::vector<std::string> lines;
  for (size_t first = 0, next = 0; first < stack.size(); first = next) {
    while (next < stack.size() && stack[next] == stack[first]) ++next;
    lines.push_back(format("  {}{}", frame_text(stack[first]),
                           next - first > 1 ? format(" ({} times)", next - first) : ""));
  }
  if (lines.size() > kMostShown) {
    lines.erase(lines.begin() + 1, lines.end() - kMostShown);
    lines.insert(lines.begin() + 1, "  ...");
  }
  return join(lines, "\n");
}

}  // namespace rankrun::views
