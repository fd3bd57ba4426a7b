-- Which spec files run in which place.
--   specs  the files and folders that the place runs
--   first  the kernel specs of `make test`, if that is not all of them. `make test-all` runs the others.
--   but    the kernel specs that it leaves out, because its kernel adds nothing to what other places show of them

local function kernel_specs(names)
  local paths = {}
  for name in names:gmatch "%S+" do
    paths[#paths + 1] = ("tests/kernel/%s_spec.lua"):format(name)
  end
  return paths
end

local KERNEL = { "tests/kernel" }

return {
  { name = "machine", specs = { "tests/unit", "tests/kernel", "tests/machine" } },
  { name = "sanitizers", specs = { "tests/unit", "tests/kernel" } },
  -- The oldest kernel, which takes other code for much of what works there.
  {
    name = "5.10",
    guest = true,
    specs = KERNEL,
    first = kernel_specs "bench counters doctor environment export_cgroups maps point_counters probes programs top",
    but = kernel_specs "bpftool_words misuse",
  },
  -- The oldest kernel that has every feature. It runs what the machine may have to skip.
  {
    name = "6.1",
    guest = true,
    specs = KERNEL,
    first = kernel_specs [[environment capabilities churn callbacks counters deep_stacks export freplace losses
      offcpu_walks oncpu_events oncpu_programs oncpu_targets oncpu_tasks payers probes
      point_counters point_values program_counters shared_perf stalls stat_programs]],
  },
  -- It refuses one helper for reading counters, delays the dequeuing of threads, and has cgroup v1.
  {
    name = "6.12",
    guest = true,
    specs = KERNEL,
    first = kernel_specs "environment callbacks export_cgroups freplace offcpu_states probes shared_targets",
    -- These depend on none of that, and run on an older kernel and on a newer one.
    but = kernel_specs [[attach attach_points attach_uprobes bpftool_words capabilities critical_path deep_stacks
      ending event_stream failing killed losses maps misuse object_events offcpu offcpu_labels offcpu_stall
      offcpu_targets offcpu_walks oncpu_events oncpu_programs oncpu_tasks priority processes profile_sampling python
      record record_namespaces record_safety recorder ruleless_code shared_folders shared_sessions spans stalls
      symbols trace trace_stacks unwinding why]],
  },
  {
    name = "newest",
    guest = true,
    specs = KERNEL,
    first = kernel_specs "attach bench callbacks environment preempted_hooks probes sched_ext trace trace_stacks",
    -- These need nothing that a machine may lack, such as fentry, and run there and on Linux 6.1.
    but = kernel_specs [[attach_points bpftool_words capabilities counter_namespaces ending export_cgroups failing
      killed losses misuse offcpu offcpu_labels offcpu_stall offcpu_targets offcpu_walks oncpu_programs oncpu_tasks
      processes profile_sampling programs python record record_files record_namespaces record_safety recorder
      ruleless_code shared_sessions stat symbols top unwinding why]],
  },
  { name = "arm64", guest = true, specs = { "tests/pmu" } },
  { name = "6.1.0-50", guest = true, specs = { "tests/unfixed" } },
  { name = "6.12-rt", guest = true, specs = kernel_specs "offcpu_states" },
}
