// The part of the sandbox that is written in Lua. Functions named host_* are defined in sandbox.cc.
#pragma once

#include <string_view>

namespace rankrun::policy {

inline constexpr std::string_view kSandboxPrelude = R"lua(
local load, setmetatable, rawget, get, set, all = load, setmetatable, rawget, host_get, host_set, host_all
_G.load = function(code, name, _, globals) return load(code, name, "t", globals or _G) end
_G.setmetatable = function(object, meta)  -- a finaliser could run outside the time budget
  if type(meta) == "table" and rawget(meta, "__gc") ~= nil then error("__gc is not available", 2) end
  return setmetatable(object, meta)
end
dofile, loadfile, print, warn = nil
local time, pairs = os.time, pairs
local function plain_time(date)  -- os.time is outside the time budget, so it must not meet a metamethod
  if date == nil then return time() end
  local copy = {}
  for _, key in pairs({"year", "month", "day", "hour", "min", "sec", "isdst"}) do copy[key] = date[key] end
  local seconds = time(copy)
  for key, value in pairs(copy) do date[key] = value end
  return seconds
end
os = {date = os.date, time = plain_time, clock = os.clock, difftime = os.difftime, getenv = get}
env = setmetatable({}, {
  __index = function(_, name) return get(name) end,
  __newindex = function(_, name, value) set(name, value) end,
  __pairs = function() return next, all() end})
)lua";

// Its arguments are the script, its name, and at submission the options and the Slurm job.
inline constexpr std::string_view kScriptDriver = R"lua(
local code, name, known_options, slurm_job = ...
local script = setmetatable({}, {__index = _G})
script._G = script

function script.print(...)
  local parts = table.pack(...)
  for i = 1, parts.n do parts[i] = tostring(parts[i]) end
  host_say(table.concat(parts, " "))
end

script.io = {}
function script.io.open(path, mode)
  if mode and mode ~= "r" and mode ~= "rb" then return nil, "a policy cannot write files" end
  local rest = read_file(path)
  if not rest then return nil, path .. " cannot be read" end
  local at, file = 1, {close = function() return true end}
  function file:read(what)
    what = tostring(what or "l"):match("^%*?(.)")
    local from, to = at, what ~= "a" and rest:find("\n", at, true) or #rest + 1
    at = to + 1
    if what == "a" then return rest:sub(from) end
    if from > #rest then return nil end
    if what == "n" then return tonumber(rest:sub(from, to)) end
    return rest:sub(from, what == "L" and to or to - 1)
  end
  function file:lines() return function() return self:read() end end
  return file
end
function script.io.lines(path) return assert(script.io.open(path)):lines() end

local told = {}
local function quiet() end
local function tell(pattern, ...) told[#told + 1] = string.format(pattern, ...) end
local slurm = setmetatable({
  SUCCESS = 0, ERROR = -1, FAILURE = -1, log_user = tell, user_msg = tell,
  NO_VAL8 = 0xfe, NO_VAL16 = 0xfffe, NO_VAL = 0xfffffffe, INFINITE = 0xffffffff, NICE_OFFSET = 0x80000000,
  NO_VAL64 = 2.0 ^ 64, INFINITE64 = 2.0 ^ 64, MEM_PER_CPU = 2.0 ^ 63,  -- floats, as in Slurm
  JOB_SHARED_NONE = 0, JOB_SHARED_OK = 1, JOB_SHARED_USER = 2, JOB_SHARED_MCS = 3,
  jobs = {}, reservations = {},
}, {__index = function(_, key)
  if key:find("^log") then return quiet end
  if key:find("^ESLURM_") then return key end
end})
script.slurm = slurm

-- The launch, or inside a Slurm job that job. A number that was not asked for has Slurm's value for that.
local function describe_job()
  local timeout = script.options.timeout
  local job_desc = {
    environment = env, name = job.program:match("[^/]*$"), argc = #job.arguments, argv = job.arguments,
    user_id = job.uid, group_id = job.gid, user_name = job.user, work_dir = job.directory,
    partition = job.partition, account = job.account,
    num_tasks = job.size, min_cpus = job.size, min_nodes = job.nodes, max_nodes = job.nodes,
    time_limit = timeout and math.ceil(timeout / 60) or slurm.NO_VAL, pn_min_memory = slurm.NO_VAL64,
    begin_time = 0, bitflags = 0, immediate = 0, mail_type = 0}
  for key in ("time_min priority nice max_cpus pn_min_tmp_disk het_job_offset"):gmatch("%S+") do
    job_desc[key] = slurm.NO_VAL
  end
  for key in ([[cpus_per_task pn_min_cpus shared oversubscribe contiguous requeue reboot
                ntasks_per_node ntasks_per_board ntasks_per_socket ntasks_per_core ntasks_per_tres ntasks_per_gpu
                boards_per_node sockets_per_board sockets_per_node cores_per_socket threads_per_core]]):gmatch("%S+") do
    job_desc[key] = slurm.NO_VAL16
  end
  for key, value in pairs(slurm_job.job or {}) do job_desc[key] = value end
  return job_desc
end

local function describe_partitions()
  local partitions = slurm_job.partitions or {}
  if job.partition and not partitions[job.partition] then partitions[job.partition] = {name = job.partition} end
  for _, partition in pairs(partitions) do partition.default_time = partition.default_time or slurm.NO_VAL end
  return partitions
end

local function submit_as_slurm()
  local status = script.slurm_job_submit(describe_job(), describe_partitions(), job.uid)
  if status ~= nil and status ~= slurm.SUCCESS then
    reject(#told > 0 and table.concat(told, "\n") or "slurm_job_submit returned " .. tostring(status))
  end
  for _, message in ipairs(told) do host_say(message) end
end

local chunk, problem = load(code, name, "t", script)
if not chunk then error(problem, 0) end
if known_options then
  script.options = setmetatable({}, {
    __index = function(_, key) return known_options[key:gsub("-", "_")] end,
    __newindex = function(_, key, value)
      host_option(key, value)
      known_options[key:gsub("-", "_")] = value
    end})
end
chunk()
if not (script.on_submit or script.on_node or script.slurm_job_submit) then
  error("it defines none of on_submit, on_node and slurm_job_submit", 0)
end
if known_options then
  if script.on_submit then script.on_submit(job) end
  if script.slurm_job_submit then submit_as_slurm() end
elseif script.on_node then
  script.on_node(job, node)
end
)lua";

}  // namespace rankrun::policy
