-- What rules cannot say: options that depend on the job, and values that take several steps.

function on_submit(job)
  if job.partition == "debug" then
    if job.nodes > 2 then reject("the debug partition is for jobs of one or two nodes") end
    options.timeout = math.min(options.timeout or 600, 600)
  end
end

function on_node(job, node)
  local ports = {}
  for _, device in ipairs(node.devices) do
    if device.active and device.name:find("^mlx") then ports[#ports + 1] = device.name .. ":1" end
  end
  if #ports > 0 and not env.UCX_NET_DEVICES then env.UCX_NET_DEVICES = table.concat(ports, ",") end
end
