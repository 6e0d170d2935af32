// Host lists, host files, and the allocations that schedulers describe.
#include "plan/hosts.h"

#include <sys/mman.h>

#include "base/host_list.h"
#include "base/text.h"
#include "os/fd.h"
#include "plan/open_mpi_hosts.h"
#include "plan/slurm_gpus.h"
#include "starters/pbs_cpus.h"
#include "starters/slurm_record.h"
#include "starters/starter.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

void check_hosts(const std::vector<plan::Host>& hosts) {
  require(!hosts.empty(), "what is accepted has a host");
  for (const plan::Host& host : hosts) {
    for (const std::string& name : {host.name, host.user}) {
      require(!name.starts_with('-') && name.find_first_of(" \t\n'\"`$;&|<>()*?\\#") == std::string::npos,
              "neither ssh nor a shell finds a meaning in a name");
    }
    require(!host.name.empty() && host.name.size() <= kMaxHostName, "a name's length is within the limit");
    require(host.slots >= 1 && host.slots <= plan::kMaxRanks, "the slots are within the limit");
  }
}

void fuzz_host_lists(std::string_view input) {
  if (asks_for_many(input)) return;
  const auto names = expand_host_list(input);
  if (!names) return;
  for (const std::string& name : *names) require(name.size() <= kMaxHostName, "no name is over the limit");
  require(expand_host_list(fold_host_list(*names)) == names, "a folded list expands to the same names");
}

void fuzz_host_files(std::string_view input) {
  if (asks_for_many(input)) return;
  plan::HostTable table;
  if (!table.add_file(input, "hosts")) return;
  check_hosts(table.hosts());

  plan::HostTable on_windows;
  require(
      on_windows.add_file(join(*text_lines(input), "\r\n"), "hosts") && on_windows.hosts() == table.hosts(),
      "line endings make no difference");
  plan::HostTable rewritten;
  for (const plan::Host& host : table.hosts()) {
    const std::string user = host.user.empty() ? "" : host.user + "@";
    require(rewritten.add_list(format("{}{} slots={}", user, host.name, host.slots)) &&
                rewritten.hosts().back().name == host.name,
            "a host that is accepted can be listed by its name");
  }
}

void fuzz_open_mpi_hosts(std::string_view input) {
  if (asks_for_many(input)) return;
  plan::open_mpi::HostList list;
  if (!plan::open_mpi::read_host_option(take_part(input), list)) return;
  if (!plan::open_mpi::read_host_file(input, "hosts", list)) return;
  plan::HostTable table;
  for (const plan::open_mpi::Mention& mention : list.mentions) {
    require(mention.host.slots <= plan::kMaxRanks, "the slots are within the limit");
    if (mention.is_relative()) continue;
    const bool is_added = table.add({mention.host.name, mention.host.user}).has_value();
    if (is_added) check_hosts({table.hosts().back()});
  }
}

// The first part has a variable on each line. Each variable that names a file gets the second part.
void fuzz_allocations(std::string_view input) {
  if (asks_for_many(input)) return;
  const std::string_view variables = take_part(input);
  const os::Fd file(memfd_create("hosts", MFD_CLOEXEC));
  require(file && os::write_all(file.get(), input) == 0, "a file can be made in memory");
  starters::LaunchContext context{.host_name = "here", .follows_job_distribution = true};
  for (const std::string_view line : split(variables, '\n')) {
    const std::string_view name = Environment::name_of(line);
    const std::string value(line.substr(std::min(name.size() + 1, line.size())));
    context.environment.set(name, name.ends_with("FILE") ? format("/proc/self/fd/{}", file.get()) : value);
  }
  // Not Flux, which runs commands to learn its allocation.
  for (const auto* starter : {&starters::kSlurm, &starters::kLsf, &starters::kPbs, &starters::kGridEngine}) {
    if (!starter->assess(context).applies) continue;
    if (const auto allocation = starter->read_allocation(context)) check_hosts(allocation->hosts);
  }
  if (const auto rule = plan::task_gpu_rule(context.environment, "a"); rule && *rule) {
    const auto names = plan::gpus_by_slot(**rule, {.devices = {{"0"}, {"GPU-1"}}}, {{}, {}, {}}, true);
    require(!names || !names->back().empty(), "every task gets a GPU");
  }
}

// What scontrol and qstat print.
void fuzz_scheduler_answers(std::string_view input) {
  for (const starters::SlurmRecord& record : starters::parse_slurm_records(input)) {
    for (const auto& [name, value] : record.fields) {
      require(input.find(value) != std::string_view::npos, "a field is a part of the answer");
      starters::parse_slurm_minutes(value);
      starters::parse_slurm_megabytes(value);
    }
  }
  starters::pbs_cpu_counts(input);
}

}  // namespace

std::vector<Target> host_targets() {
  return {
      {"host-lists",
       fuzz_host_lists,
       {"n[01-04,7],login", "r[1-2]n[8-10]-ib a9 a10 a011"},
       "[ ] - , [0-1] 000000000"},
      {"host-files",
       fuzz_host_files,
       {"n1:2\nme@n[2-4] slots=8 # fast\nn1\n", "[::1]:2,fe::1%eth0 user=me\r\nn5 : 3 max_slots = 4"},
       "slots= cpu= count= user= max-slots= @ :: [::1] % # [1-2] \xC2\xA0 \xEF\xBB\xBF"},
      {"open-mpi-hosts",
       fuzz_open_mpi_hosts,
       {"n1:0,me@n[2-3]:*,+n1:2,+e:1\fn1 slots = 2 max_slots=4 // a\n^n2\nn3 0:1-2 port=22 user=me\r\nrank "
        "0=n4 slot=1"},
       "slots= cpu= count-max= username= port= +n +e ^ // :auto S1:C2 ; @ [1-2] \xC2\xA0"},
      {"allocations",
       fuzz_allocations,
       {"SLURM_JOB_ID=1\nSLURM_JOB_NODELIST=n[1-3]\nSLURM_TASKS_PER_NODE=2(x2),1\nSLURM_NTASKS=5",
        ("SLURM_JOBID=1\nSLURM_HET_SIZE=1\nSLURM_JOB_NODELIST_HET_GROUP_0=a\n"
         "SLURM_JOB_CPUS_PER_NODE_HET_GROUP_0=4\nSLURM_CPUS_PER_TASK_HET_GROUP_0=2"),
        "SLURM_JOB_ID=1\nSLURM_JOB_NODELIST=a,b\nSLURM_DISTRIBUTION=plane=2\nSLURM_GPU_BIND=mask_gpu:0x1*2,2",
        "SLURM_JOB_ID=1\nSLURM_NODELIST=a,b\nSLURM_DISTRIBUTION=arbitrary\nSLURM_HOSTFILE\fb*2\na\n",
        "SLURM_TRES_PER_TASK=cpu=2,gres/gpu:a100=1\nSLURM_TRES_BIND=gres/gpu:single:2",
        "LSB_JOBID=1\nLSB_MCPU_HOSTS=a 2 b 1\nLSB_AFFINITY_HOSTFILE\fa 0,1\na 2-3 0\nb\n",
        "LSB_JOBID=1\nLSB_DJOB_RANKFILE\nLSB_HOSTS=a b\nCSM_ALLOCATION_ID=1\fa\nb\n",
        "PBS_JOBID=1\nPBS_NODEFILE\nPBS_NP=3\fa\na\nb\n",
        "JOB_ID=1\nPE_HOSTFILE\nNSLOTS=3\fa 2 all.q@a UNDEFINED\nb 1\n"},
       "(x ) SLURM_STEP_NODELIST= SLURM_JOB_NUM_NODES= SLURM_NODELIST= LSB_DJOB_HOSTFILE LSB_HOSTS="},
      {"scheduler-answers",
       fuzz_scheduler_answers,
       {"JobId=1 JobName=a b\n TimeLimit=1-02:03:00 MinMemoryNode=1.50G\n Nodes=a CPU_IDs=0 "
        "GRES=gpu:2(IDX:0-1)\n",
        "Job Id: 1\n    exec_host = a/0*8+b/0\n\t-3\n"},
       "PartitionName= Comment= (null) gpu: + * /"},
  };
}

}  // namespace rankrun::fuzz
