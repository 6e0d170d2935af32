#include "cli/intel_pinning.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cli/actions.h"
#include "cli/mpiexec_actions.h"
#include "cli/mpiexec_binding.h"
#include "cli/values.h"

namespace rankrun::cli::mpiexec {
namespace {

using Text = std::string_view;
using plan::Level;
using Order = plan::DomainBinding::Order;

constexpr auto kShapes = std::to_array<NamedLevel>({{"auto", Level::kNone},
                                                    {"omp", Level::kNone},
                                                    {"core", Level::kCore},
                                                    {"socket", Level::kSocket},
                                                    {"sock", Level::kSocket},
                                                    {"numa", Level::kNuma},
                                                    {"node", Level::kMachine},
                                                    {"cache1", Level::kL1},
                                                    {"cache2", Level::kL2},
                                                    {"cache3", Level::kL3},
                                                    {"cache", Level::kL3}});
constexpr auto kCells = std::to_array<NamedLevel>({{"unit", Level::kThread}, {"core", Level::kCore}});
constexpr auto kProcessorSets = std::to_array<NamedLevel>({{"all", Level::kThread},
                                                           {"allcores", Level::kCore},
                                                           {"allsocks", Level::kSocket},
                                                           {"allsockets", Level::kSocket}});

Result<Order> order_value(Text text) {
  static constexpr auto kNames = std::to_array<Text>({"bunch", "compact", "spread", "scatter", "range"});
  RANKRUN_ASSIGN(const size_t choice, choice_value(lowercase(text), kNames));
  return kNames[choice] == "range" ? Order::kBunch : static_cast<Order>(choice);
}

// What the variables of one program ask for.
struct Pinning {
  bool is_on = true;
  bool is_asked_for = false;  // otherwise it is only Intel's default
  plan::DomainBinding domains;

  bool operator==(const Pinning&) const = default;
};

class PinningReader {
 public:
  PinningReader(Parsing& parsing, const ProgramRequest& program) : parsing_(parsing), program_(program) {}

  // Of two variables that contradict each other, the later one here wins.
  Pinning read() {
    if (is_off(value_of("I_MPI_PIN"))) return {.is_on = false, .is_asked_for = true};
    pinning_.is_asked_for = !value_of("I_MPI_PIN").empty();
    pinning_.domains.size = cpus_per_task();
    apply("I_MPI_PIN_UNIT", &PinningReader::set_cell);
    apply("I_MPI_PIN_CELL", &PinningReader::set_cell);
    apply("I_MPI_PIN_ORDER", &PinningReader::set_order);
    apply("I_MPI_PIN_DOM", &PinningReader::set_domain);
    apply("I_MPI_PIN_DOMAIN", &PinningReader::set_domain);
    apply("I_MPI_PIN_PROCS", &PinningReader::set_processors);
    apply("I_MPI_PIN_PROCESSOR_LIST", &PinningReader::set_processors);
    apply("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", &PinningReader::exclude);
    return pinning_;
  }

 private:
  Text value_of(Text name) const {
    for (const ProgramRequest* program : {&program_, &std::as_const(parsing_.request.every_program)}) {
      for (size_t index = program->edits.size(); index > 0; --index) {
        const plan::VariableEdit& edit = program->edits[index - 1];
        if (edit.name == name) return edit.value ? trim(*edit.value) : Text();
      }
    }
    return trim(parsing_.caller.get(name).value_or(""));
  }

  // 0 if Slurm does not say.
  uint32_t cpus_per_task() const { return count_value(value_of("SLURM_CPUS_PER_TASK")).value_or(0); }

  void apply(Text name, Result<> (PinningReader::*set)(Text)) {
    const Text value = value_of(name);
    if (value.empty()) return;
    const Pinning before = pinning_;
    const Result<> applied = (this->*set)(value);
    if (applied) {
      pinning_.is_asked_for = true;
    } else {
      pinning_ = before;
      action::warn(parsing_, name, "it " + applied.error().message);
    }
  }

  Result<> set_cell(Text text) { return store(pinning_.domains.cell, level_value(text, kCells)); }
  Result<> set_order(Text text) { return store(pinning_.domains.order, order_value(text)); }
  Result<> exclude(Text text) { return store(pinning_.domains.excluded, id_list_value(text)); }

  // "socket", "4", "omp:compact" or "[0x3,0xc]".
  Result<> set_domain(Text text) {
    static constexpr auto kLayouts = std::to_array<Text>({"compact", "platform", "scatter"});
    if (text.starts_with('[') && text.ends_with(']'))
      return store(pinning_.domains.listed, mask_list_value(text.substr(1, text.size() - 2)));
    plan::DomainBinding& domains = pinning_.domains;
    const std::string shape = lowercase(text.substr(0, text.find(':')));
    if (shape.size() < text.size()) {
      RANKRUN_ASSIGN(const size_t layout, choice_value(lowercase(text.substr(shape.size() + 1)), kLayouts));
      if (kLayouts[layout] == "scatter") domains.order = Order::kScatter;
      if (kLayouts[layout] == "compact") domains.order = Order::kCompact;
    }
    if (parse_integer<uint32_t>(shape)) return store(domains.size, count_value(shape));
    domains.size = shape == "omp" ? count_value(value_of("OMP_NUM_THREADS")).value_or(0) : 0;
    return store(domains.level, level_value(shape, kShapes));
  }

  // "0,4-7", "allcores" or "all:map=scatter". Each rank gets one CPU, or as many as Slurm has for a task.
  Result<> set_processors(Text text) {
    plan::DomainBinding& domains = pinning_.domains;
    domains = {.size = 1, .order = Order::kCompact, .cell = Level::kCore, .is_all_cores = text == "allcores"};
    if (text.front() >= '0' && text.front() <= '9') return list_processors(text);
    if (cpus_per_task() > 1) {
      domains = {.size = cpus_per_task(), .order = Order::kCompact};
      return {};
    }
    for (const Text part : split(text, ':')) {
      if (part.starts_with("map=")) {
        RANKRUN_TRY(set_order(part.substr(4)));
      } else if (part.find('=') != Text::npos) {
        return unsupported(part);
      } else if (!part.empty()) {
        RANKRUN_ASSIGN(domains.cell, level_value(part, kProcessorSets));
      }
    }
    return {};
  }

  Result<> list_processors(Text text) {
    std::vector<uint32_t> numbers;
    for (const Text entry : split(text, ',')) {
      RANKRUN_ASSIGN(const IdSet cpus, id_list_value(entry));
      if (numbers.size() + cpus.size() > kMaxListedRanks)
        return fail(format("names more than {} ranks", kMaxListedRanks));
      for (const uint32_t cpu : cpus.ids()) numbers.push_back(cpu);
    }
    const size_t width = std::max<size_t>(1, std::min<size_t>(cpus_per_task(), numbers.size()));
    std::vector<IdSet>& listed = pinning_.domains.listed;
    listed.resize(numbers.size() / width);
    for (size_t i = 0; i < listed.size() * width; ++i) listed[i / width].add(numbers[i]);
    return {};
  }

  Parsing& parsing_;
  const ProgramRequest& program_;
  Pinning pinning_;
};

}  // namespace

Result<> set_intel_binding(Parsing& parsing, Text value) {
  static constexpr auto kKeys = std::to_array<Text>({"pin", "cell", "domain", "order", "map"});
  static constexpr auto kNames = std::to_array<Text>(
      {"I_MPI_PIN", "I_MPI_PIN_CELL", "I_MPI_PIN_DOMAIN", "I_MPI_PIN_ORDER", "I_MPI_PIN_PROCESSOR_LIST"});
  parsing.mpiexec.launcher = Launcher::kIntelMpi;
  for (const Text setting : split(value, ';')) {
    const Text key = Environment::name_of(setting);
    RANKRUN_ASSIGN(const size_t choice, choice_value(trim(key), kKeys));
    RANKRUN_ASSIGN(std::string text,
                   text_value(trim(setting.substr(std::min(key.size() + 1, setting.size())))));
    if (kKeys[choice] == "map" && order_value(text)) text.insert(0, "map=");
    parsing.request.every_program.edits.push_back({std::string(kNames[choice]), std::move(text)});
  }
  return {};
}

Result<> settle_intel_pinning(Parsing& parsing) {
  Request& request = parsing.request;
  if (request.programs.empty()) return {};
  const ProgramRequest& first = request.programs.front();
  const Pinning pinning = PinningReader(parsing, first).read();
  for (const ProgramRequest& program : request.programs) {
    if (program.edits == first.edits || PinningReader(parsing, program).read() == pinning) continue;
    return fail("-env gives the programs different ways of pinning, which is not supported",
                "Name each rank's CPUs instead, as in -genv I_MPI_PIN_DOMAIN [0x3,0xc,0xf0].");
  }
  plan::BindingRequest& binding = request.binding;
  const bool has_other_wishes = binding.level || binding.gpus_per_rank > 0 || binding.cpus_per_rank > 0;
  if (has_other_wishes && !pinning.is_asked_for) return {};
  if (!pinning.is_on) {
    binding.level = Level::kNone;
  } else {
    binding.mpiexec.domains = pinning.domains;
    binding.needs_all_levels = pinning.domains.level > Level::kSocket;
  }
  return {};
}

}  // namespace rankrun::cli::mpiexec
