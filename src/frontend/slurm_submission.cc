#include "frontend/slurm_submission.h"

#include <array>
#include <span>

namespace rankrun::frontend {
namespace {

using policy::LuaTable;
using starters::SlurmRecord;

constexpr int64_t kSlurmInfinite = 0xffffffff;
constexpr int64_t kSlurmNiceOffset = 0x80000000;
constexpr double kSlurmMemoryPerCpu = 0x1p63;  // a flag, in a number that Slurm gives Lua as a float

struct RecordField {
  const char* in_lua;
  const char* in_record;
};

constexpr auto kJobTexts = std::to_array<RecordField>({
    {"name", "JobName"},
    {"account", "Account"},
    {"default_account", "Account"},
    {"qos", "QOS"},
    {"default_qos", "QOS"},
    {"partition", "Partition"},
    {"reservation", "Reservation"},
    {"wckey", "WCKey"},
    {"mcs_label", "MCS_label"},
    {"comment", "Comment"},
    {"admin_comment", "AdminComment"},
    {"extra", "Extra"},
    {"features", "Features"},
    {"prefer", "Prefer"},
    {"licenses", "Licenses"},
    {"network", "Network"},
    {"burst_buffer", "BurstBuffer"},
    {"container", "Container"},
    {"dependency", "Dependency"},
    {"array_inx", "ArrayTaskId"},
    {"req_nodes", "ReqNodeList"},
    {"exc_nodes", "ExcNodeList"},
    {"mail_user", "MailUser"},
    {"work_dir", "WorkDir"},
    {"std_in", "StdIn"},
    {"std_out", "StdOut"},
    {"std_err", "StdErr"},
    {"gres", "TresPerNode"},
    {"tres_per_node", "TresPerNode"},
    {"tres_per_job", "TresPerJob"},
    {"tres_per_socket", "TresPerSocket"},
    {"tres_per_task", "TresPerTask"},
    {"tres_bind", "TresBind"},
    {"tres_freq", "TresFreq"},
    {"cpus_per_tres", "CpusPerTres"},
    {"mem_per_tres", "MemPerTres"},
});
constexpr auto kJobCounts = std::to_array<RecordField>({
    {"num_tasks", "NumTasks"},
    {"min_nodes", "NumNodes"},
    {"max_nodes", "NumNodes"},
    {"min_cpus", "NumCPUs"},
    {"cpus_per_task", "CPUs/Task"},
    {"pn_min_cpus", "MinCPUsNode"},
    {"ntasks_per_tres", "NtasksPerTRES"},
    {"ntasks_per_gpu", "NtasksPerTRES"},
    {"requeue", "Requeue"},
    {"contiguous", "Contiguous"},
    {"reboot", "Reboot"},
    {"het_job_offset", "HetJobOffset"},
});
constexpr auto kJobTimes = std::to_array<RecordField>({{"time_limit", "TimeLimit"}, {"time_min", "TimeMin"}});

constexpr auto kPartitionTexts = std::to_array<RecordField>({
    {"name", "PartitionName"},
    {"nodes", "Nodes"},
    {"qos", "QoS"},
    {"alternate", "Alternate"},
    {"deny_accounts", "DenyAccounts"},
    {"deny_qos", "DenyQos"},
});
// For these, Slurm shows "ALL" in place of no value.
constexpr auto kPartitionPermissions = std::to_array<RecordField>({
    {"allow_accounts", "AllowAccounts"},
    {"allow_groups", "AllowGroups"},
    {"allow_qos", "AllowQos"},
    {"allow_alloc_nodes", "AllocNodes"},
});
constexpr auto kPartitionCounts = std::to_array<RecordField>({
    {"min_nodes", "MinNodes"},
    {"min_nodes_orig", "MinNodes"},
    {"max_nodes", "MaxNodes"},
    {"max_nodes_orig", "MaxNodes"},
    {"max_cpus_per_node", "MaxCPUsPerNode"},
    {"total_cpus", "TotalCPUs"},
    {"total_nodes", "TotalNodes"},
    {"priority_tier", "PriorityTier"},
    {"priority_job_factor", "PriorityJobFactor"},
});
constexpr auto kPartitionTimes =
    std::to_array<RecordField>({{"max_time", "MaxTime"}, {"default_time", "DefaultTime"}});
constexpr auto kPartitionSizes = std::to_array<RecordField>({
    {"def_mem_per_cpu", "DefMemPerCPU"},
    {"def_mem_per_node", "DefMemPerNode"},
    {"max_mem_per_cpu", "MaxMemPerCPU"},
    {"max_mem_per_node", "MaxMemPerNode"},
});

// Each of these turns a field's text into its value in Lua, or into nil.
using FieldReader = policy::LuaValue (*)(const std::string& text);

policy::LuaValue lua_number(std::optional<uint64_t> number) {
  return number ? policy::LuaValue(static_cast<int64_t>(*number)) : policy::LuaValue();
}
policy::LuaValue read_text(const std::string& text) { return text; }
policy::LuaValue read_permission(const std::string& text) {
  return text == "ALL" ? policy::LuaValue() : policy::LuaValue(text);
}
policy::LuaValue read_count(const std::string& text) {
  return text == "UNLIMITED" ? kSlurmInfinite : lua_number(parse_integer<uint32_t>(text));
}
policy::LuaValue read_minutes(const std::string& text) {
  return text == "UNLIMITED" ? kSlurmInfinite : lua_number(starters::parse_slurm_minutes(text));
}
policy::LuaValue read_megabytes(const std::string& text) {
  return lua_number(starters::parse_slurm_megabytes(text));
}

void add_fields(LuaTable& table, const SlurmRecord& record, std::span<const RecordField> fields,
                FieldReader read) {
  for (const RecordField& field : fields) {
    const auto text = record.get(field.in_record);
    policy::LuaValue value = text ? read(*text) : policy::LuaValue();
    if (!std::holds_alternative<std::monostate>(value)) table.push_back({field.in_lua, std::move(value)});
  }
}

// Counts that share one field, such as "NtasksPerN:B:S:C=2:0:*:*". A count of 0 or * was not asked for.
void add_joined_counts(LuaTable& table, const std::string& text, std::initializer_list<const char*> names) {
  const auto parts = split(text, ':');
  if (parts.size() != names.size()) return;
  auto part = parts.begin();
  for (const char* name : names) {
    const int64_t count = parse_integer<uint16_t>(*part).value_or(0);
    if (count > 0) table.push_back({name, count});
    ++part;
  }
}

void add_memory(LuaTable& table, const SlurmRecord& job, const Environment& caller) {
  const auto megabytes = [&](const char* name) {
    return starters::parse_slurm_megabytes(job.get(name).value_or(""));
  };
  if (const auto per_cpu = megabytes("MinMemoryCPU")) {
    table.push_back({"min_mem_per_cpu", lua_number(per_cpu)});
    table.push_back({"pn_min_memory", kSlurmMemoryPerCpu + static_cast<double>(*per_cpu)});
  }
  // The record shows 0 both for --mem=0 and for no request.
  if (const auto per_node = megabytes("MinMemoryNode"); per_node > 0U || caller.has("SLURM_MEM_PER_NODE")) {
    table.push_back({"min_mem_per_node", lua_number(per_node)});
    table.push_back({"pn_min_memory", lua_number(per_node)});
  }
  if (const auto disk = megabytes("MinTmpDiskNode"); disk > 0U)
    table.push_back({"pn_min_tmp_disk", lua_number(disk)});
}

void add_sharing(LuaTable& table, const SlurmRecord& job) {
  constexpr auto kByNumber = std::to_array<std::string_view>({"NO", "YES", "USER", "MCS"});
  for (size_t number = 0; number < kByNumber.size(); ++number) {
    if (job.get("OverSubscribe") != kByNumber[number]) continue;
    table.push_back({"shared", lua_number(number)});
    table.push_back({"oversubscribe", lua_number(number)});
  }
}

}  // namespace

LuaTable slurm_job_fields(const SlurmRecord& job, const Environment& caller) {
  LuaTable table;
  add_fields(table, job, kJobTexts, read_text);
  add_fields(table, job, kJobCounts, read_count);
  add_fields(table, job, kJobTimes, read_minutes);
  add_joined_counts(table, job.get("NtasksPerN:B:S:C").value_or(""),
                    {"ntasks_per_node", "ntasks_per_board", "ntasks_per_socket", "ntasks_per_core"});
  add_joined_counts(table, job.get("ReqB:S:C:T").value_or(""),
                    {"boards_per_node", "sockets_per_board", "cores_per_socket", "threads_per_core"});
  add_memory(table, job, caller);
  add_sharing(table, job);
  if (const auto origin = job.get("AllocNode:Sid"))
    table.push_back({"alloc_node", origin->substr(0, origin->rfind(':'))});
  if (const int32_t nice = parse_integer<int32_t>(job.get("Nice").value_or("")).value_or(0); nice != 0)
    table.push_back({"nice", kSlurmNiceOffset + nice});
  return table;
}

LuaTable slurm_partition_fields(const SlurmRecord& partition) {
  LuaTable table{{"flag_default", lua_number(partition.get("Default") == "YES" ? 1 : 0)}};
  add_fields(table, partition, kPartitionTexts, read_text);
  add_fields(table, partition, kPartitionPermissions, read_permission);
  add_fields(table, partition, kPartitionCounts, read_count);
  add_fields(table, partition, kPartitionTimes, read_minutes);
  add_fields(table, partition, kPartitionSizes, read_megabytes);
  return table;
}

Result<LuaTable> describe_slurm_job(const Environment& caller, bool with_batch_script) {
  const starters::LaunchContext context{caller};
  RANKRUN_ASSIGN(const auto components, starters::ask_for_slurm_job(context));
  const SlurmRecord& job = components.front();
  LuaTable fields = slurm_job_fields(job, caller);
  if (with_batch_script && job.get("BatchFlag").value_or("0") != "0") {
    RANKRUN_ASSIGN(std::string script, starters::ask_for_batch_script(context, job));
    fields.push_back({"script", std::move(script)});
  }
  RANKRUN_ASSIGN(const auto partitions, starters::ask_for_slurm_partitions(context));
  LuaTable by_name;
  for (const SlurmRecord& partition : partitions)
    by_name.push_back({partition.get("PartitionName").value_or(""), slurm_partition_fields(partition)});
  return LuaTable{{"job", std::move(fields)}, {"partitions", std::move(by_name)}};
}

}  // namespace rankrun::frontend
